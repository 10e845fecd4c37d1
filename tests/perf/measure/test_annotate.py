import pytest

from drperf.perf.environments.site import Site
from drperf.perf.measure.annotate import annotated, lack_of
from drperf.perf.model.evidence import Fault, Sample
from tests.perf.measure.trees import measure_trees

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("text", "lack"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'weights/a.pt'", "file"),
        ("OSError: We couldn't connect to the hub to load the files", "file"),
        ("ModuleNotFoundError: No module named 'flash_attn'", "package"),
        ("E   ImportError: \nT5Tokenizer requires the SentencePiece library", "package"),
        ("OSError: libcudnn.so.9: cannot open shared object file: No such file or directory", "package"),
        ("/bin/sh: 1: pytest: not found", "package"),
        ("kernel.cpp:1:10: fatal error: cutlass/gemm.h: No such file or directory", "header"),
        ("RuntimeError: CUDA error: invalid device ordinal", "device"),
        ("AssertionError: CUDA is not available", "device"),
        ("ImportError: cannot import name 'Encoder' from 'models'", None),
        ("    except FileNotFoundError:\nKeyError: 'scale'", None),
        ("RuntimeError: shape mismatch", None),
    ],
)
def test_what_is_missing_is_told_from_what_is_broken(text, lack):
    assert lack_of(Fault(cause="load", message="it failed", log=text)) == lack


@pytest.mark.parametrize(
    ("message", "lack"),
    [
        ("AssertionError: weights/w.pt not found", "file"),
        ("RuntimeError: Checkpoint does not exist", "file"),
        ("SystemExit: run download.sh first", "file"),
        ("RuntimeError: apex is not installed", "package"),
        ("TypeError: load() missing 1 required positional argument: 'path'", None),
        ("RuntimeError: Missing key(s) in the checkpoint", None),
        ("ValueError: activation gleu not found", None),
    ],
)
def test_a_case_may_say_what_it_lacks_in_its_own_words_as_it_loads(message, lack):
    assert lack_of(Fault(cause="load", message=message)) == lack
    assert lack_of(Fault(cause="run", message=message)) is None


@pytest.mark.parametrize(
    ("head", "absent"), [("if a > 1:  # why\nif a>1:", ()), ("if b > 1:\nif a > 1:  # if a > 1:", ("if a > 1:",))]
)
def test_lines_are_counted_without_comments_or_layout(tmp_path, head, absent):
    for tree, source in {"base": "if a > 1:\nif a > 1:", "head": head}.items():
        (tmp_path / tree).mkdir()
        (tmp_path / tree / "m.py").write_text(source)
    fault = Fault(cause="data_dependent", message="", file="m.py", source="if a > 1:")
    samples = [Sample(tree="base", mode="unbacked", fault=fault), Sample(tree="head", mode="unbacked")]

    _, new = annotated(samples, {tree: Site.in_place("python", tmp_path / tree) for tree in ("base", "head")})

    assert new.lines_absent == absent


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ("FileNotFoundError: No such file or directory: 'data/scale.txt'", "data/scale.txt"),
        ("ModuleNotFoundError: No module named 'local'", "local.py"),
        ("FileNotFoundError: No such file or directory: 'data/committed.txt'", None),
    ],
)
def test_an_untracked_file_that_the_base_lacks_is_named(tmp_path, message, named):
    sites = {
        "base": Site("python", tmp_path, ()),
        "head": Site("python", tmp_path, (), untracked=("data/scale.txt", "local.py")),
    }

    (old,) = annotated([Sample(tree="base", mode="backed", fault=Fault(cause="load", message=message))], sites)

    assert old.fault.untracked == named


def test_a_round_knows_what_is_missing_and_which_tree_has_which_obstacle(tmp_path):
    first, second = "x = x + 1 if x.shape[0] > 3 else x", "x = x + 2 if x.shape[0] > 9 else x"
    source = "def forward(x):\n    x = x * 2\n    {}\n    return x\ndef model():\n    return forward"
    trees = {
        "both": source.format(f"{first}\n    {second}"),
        "second": source.format(second),
        "lacking": "open('a.pt')",
    }

    samples = measure_trees(tmp_path, trees, "unbacked", compile={"fullgraph": True})

    assert (samples["both"].lines_absent, samples["second"].lines_absent) == ((), (first,))
    assert samples["both"].obstacle.reached > 0
    assert samples["lacking"].fault.lacks == "file"
