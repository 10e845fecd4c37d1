import pytest

from drperf.perf.measure.annotate import lack_of
from drperf.perf.model.evidence import Fault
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
