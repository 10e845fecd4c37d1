import pytest

from drperf.perf.config import NoMatch, NothingSelected, Policy, Selection, parse_config, select_cases
from drperf.perf.errors import InputError

CONFIG = """
thresholds: {latency: 5%, memory: 20%}
env: {A: 1}
cases:
  - name: encoder
    model: e.py:model
    inputs: e.py:inputs
    sizes: {batch: 8, seq: [32, 128]}
    thresholds: {latency: 2%}
    env: {B: two}
  - {name: fixed, model: "e.py:model", inputs: "e.py:inputs"}
  - {suite: huggingface, only: [BertForMaskedLM]}
skip:
  - {case: "encoder[seq=128]", mode: unbacked, device: cpu, reason: too slow}
"""


def select(config=CONFIG, device="cpu", **selection):
    cases = select_cases(parse_config(config.encode(), "drperf.yml", Policy), Selection(**selection), device)
    return {case.name: case for case in cases}


def test_a_list_of_sizes_makes_one_case_per_value_and_batch_is_dynamic():
    cases = select()

    assert list(cases) == ["encoder[seq=32]", "encoder[seq=128]", "fixed", "BertForMaskedLM"]
    assert cases["encoder[seq=32]"].sizes == {"batch": 8, "seq": 32}
    assert list(cases["encoder[seq=32]"].dynamic) == list(cases["BertForMaskedLM"].dynamic) == ["batch"]


def test_an_entrys_settings_lie_over_the_tops_key_by_key():
    case = select()["encoder[seq=32]"]

    assert (case.thresholds.latency, case.thresholds.memory, case.thresholds.gap) == (0.02, 0.2, 0.03)
    assert case.env == {"A": "1", "B": "two"}


def test_a_case_with_no_dynamic_size_runs_once_as_static():
    assert select()["fixed"].modes == ("static",)


def test_a_skip_holds_only_where_all_its_keys_match():
    assert [case.skipped for case in select(only=["encoder"]).values()] == [{}, {"unbacked": "too slow"}]
    assert select(device="cuda")["encoder[seq=128]"].skipped == {}


def test_flags_win_over_the_config():
    cases = select(pattern="ENC", sizes={"batch": 2, "seq": 64}, modes=["static"], backend="eager")

    assert [(name, c.sizes, c.modes, c.backend) for name, c in cases.items()] == [
        ("encoder[seq=64]", {"batch": 2, "seq": 64}, ("static",), "eager")
    ]


@pytest.mark.parametrize(
    ("top", "own", "selection", "dtype"),
    [
        ("", "", {}, None),
        ("dtype: float16", "", {}, "float16"),
        ("dtype: float16", ", dtype: null", {}, None),
        ("dtype: float16", "", {"overrides": {"dtype": None}}, None),
        ("", ", dtype: null", {"dtype": "float32"}, "float32"),
    ],
)
def test_nothing_is_cast_unless_a_dtype_is_set(top, own, selection, dtype):
    config = f"{top}\ncases: [{{name: a, model: 'a.py:m', inputs: 'a.py:i'{own}}}]"

    assert select(config, **selection)["a"].dtype == dtype


def test_suites_have_upstreams_precision_unless_the_user_sets_one():
    def precision(top, device, name="BertForMaskedLM"):
        case = select(top, device, suites=["huggingface"], only=[name])[name]
        return case.dtype, case.matmul_precision

    assert precision("", "cpu") == ("float32", None)
    assert precision("", "cuda") == ("float32", "high")
    assert precision("{dtype: bfloat16, matmul_precision: highest}", "cuda") == ("bfloat16", "highest")
    assert precision("cases: [{suite: huggingface, matmul_precision: null}]", "cuda") == ("float32", None)
    assert precision("", "cuda", "path:mine.py,class:Mine") == (None, "high")
    assert select(device="cuda")["fixed"].matmul_precision is None


def test_a_suite_needs_no_config():
    assert "T5Small" in select("", suites=["huggingface"])


def test_the_key_follows_what_is_measured_and_not_how_it_is_judged():
    key = select()["fixed"].key

    assert select(CONFIG.replace("5%", "9%"))["fixed"].key == key
    assert select(dtype="bfloat16")["fixed"].key != key


@pytest.mark.parametrize(
    ("selection", "error", "message"),
    [
        ({"only": ["fixd"]}, NothingSelected, "Did you mean `fixed`"),
        ({"pattern": "nothing"}, NoMatch, "matches no case"),
        ({"pattern": "("}, InputError, "not a regular expression"),
        ({"sizes": {"bach": 2}}, InputError, "Did you mean `batch`"),
    ],
)
def test_a_wrong_selection_says_what_there_is(selection, error, message):
    with pytest.raises(error, match=message):
        select(**selection)
