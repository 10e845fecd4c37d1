"""The worker measures the program that a plain script would run."""

import pytest

from drperf.perf.worker import tree
from drperf.perf.worker.arguments import plain_arguments
from tests.perf.measure.trees import assert_proved, measure, measure_trees

NET = """
def own(thing):
    return torch.compile(thing, backend="eager")

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = torch.nn.Linear(4, 4)

    DECORATOR
    def forward(self, x):
        return self.proj(x) + (OFFSET if torch.compiler.is_compiling() else 0)

def by_method(net):
    net.compile(backend="eager")
    return net

def warmed(net):
    with torch.no_grad():
        net(torch.randn(6, 4))
    return net

def model():
    return MODEL
"""
FORMS = {
    "wrapped": ("", "own(Net())"),
    "decorated": ("@own", "Net()"),
    "method": ("", "by_method(Net())"),
    "regions": ("", "torch.nn.Sequential(by_method(Net()), own(Net()))"),
    "warmed": ("", "warmed(own(Net()).eval())"),
}


def net(decorator, model, offset=0):
    return NET.replace("DECORATOR", decorator).replace("MODEL", model).replace("OFFSET", str(offset))


def test_a_model_that_compiles_itself_is_proved_and_checked_against_real_eager(tmp_path):
    trees = {f"{name}{offset}": net(*form, offset) for name, form in FORMS.items() for offset in (0, 1)}
    samples = measure_trees(tmp_path, trees, "unbacked")

    for name in FORMS:
        assert_proved(samples[f"{name}0"])
        assert (samples[f"{name}1"].shapes, samples[f"{name}1"].accurate) == ("verified", False), name


def test_its_own_options_stand_where_the_config_gives_none(tmp_path):
    static = 'torch.compile(Net(), backend="eager", dynamic=False)'
    trees = {"plain": net("", "own(Net())"), "static": net("", static)}
    sample, pinned = measure_trees(tmp_path, trees, "backed", backend="inductor").values()

    assert (pinned.shapes, pinned.shapes_fault.source) == ("specialized", f"return {static}")
    assert_proved(sample)
    assert sample.program.code is None
    assert sample.settings["its own torch.compile"] == "backend=eager"


def test_control_flow_operators_can_still_be_trained_in_eager(tmp_path):
    source = """
    def model():
        proj = torch.nn.Linear(4, 4)
        return lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (proj(x),))
    """
    (sample,) = measure(tmp_path, source, "static", phase="training")

    assert (sample.fault, sample.accurate) == (None, True)


def test_with_no_dtype_nothing_is_cast(tmp_path):
    source = """
    def model(dtype=torch.bfloat16):
        low, high = torch.nn.Linear(4, 8, dtype=dtype), torch.nn.Linear(8, 1, dtype=torch.float64)
        return lambda x: high(low(x.bfloat16()).double())

    def inputs(batch, dtype):
        assert dtype == torch.float32
        return (torch.randn(batch, 4, dtype=torch.float16),)
    """
    (sample,) = measure(tmp_path, source, "backed", dtype=None)

    assert_proved(sample)
    assert (sample.weights, sample.inputs) == ("bfloat16, float64", "float16[6, 4]")


def test_tolerances_follow_the_coarsest_type_that_the_call_computes_in(tmp_path):
    source = """
    def model():
        return lambda x: x.bfloat16().float() * (SCALE if torch.compiler.is_compiling() else 1)
    """
    trees = {"rounded": source.replace("SCALE", "1.004"), "wrong": source.replace("SCALE", "1.1")}
    samples = measure_trees(tmp_path, trees, "static", dtype=None)

    assert (samples["rounded"].accurate, samples["wrong"].accurate) == (True, False)
    assert samples["wrong"].errors["output"] == pytest.approx(0.15, rel=0.4)


def test_rounding_in_a_value_that_is_zero_in_theory_is_not_wrong(tmp_path):
    source = """
    def model():
        def forward(x):
            normal = torch.nn.functional.layer_norm(x, (4096,))
            ones = torch.ones(4096)  # float32, even in a float64 copy of the model
            return normal.flip(1).cumsum(1)[:, -1] + OFFSET if torch.compiler.is_compiling() else normal @ ones
        return forward

    def inputs(batch):
        return (torch.randn(batch, 4096),)
    """
    trees = {"rounded": source.replace("OFFSET", "0"), "wrong": source.replace("OFFSET", "0.05")}
    samples = measure_trees(tmp_path, trees, "unbacked")

    assert_proved(samples["rounded"])
    assert samples["wrong"].accurate is False


def test_settings_are_read_after_the_cases_code_and_early_variables_take_effect(tmp_path):
    source = """
    torch.set_num_threads(2)
    torch._dynamo.config.recompile_limit = 3

    def model():
        torch.set_float32_matmul_precision("high")
        return torch.nn.Dropout(0.5).eval().forward
    """
    early = "import os\nos.environ['OMP_NUM_THREADS'] = '2'\nimport torch\n"
    (tmp_path / "early").mkdir()
    (tmp_path / "early" / "first.py").write_text(early + "def model():\n    return lambda x: torch.rand_like(x)")
    (late,) = measure(tmp_path, source, "static", env={"OMP_NUM_THREADS": "1"})
    (first,) = measure_trees(
        tmp_path, {"early": ""}, "static", model="first.py:model", env={"OMP_NUM_THREADS": "1"}
    ).values()

    assert {"threads": "2", "matmul_precision": "high", "dynamo.recompile_limit": "3"}.items() <= late.settings.items()
    assert late.notes == ("The case's code sets threads = 2, matmul_precision = high, dynamo.recompile_limit = 3.",)
    assert (first.settings["threads"], first.settings["OMP_NUM_THREADS"]) == ("2", "2")
    assert (late.is_random, first.is_random) == (False, True)


def test_matmul_precision_is_a_key_and_plain_arguments_are_recorded(tmp_path):
    source = """
    import dataclasses, uuid

    @dataclasses.dataclass
    class Options:
        beams: int = 4
        _cache: int = 1

    def model():
        return lambda x, steps, options, tag: x + steps

    def inputs(batch):
        return {"x": torch.randn(batch, 4), "steps": 10, "options": Options(), "tag": uuid.uuid4().hex}
    """
    (sample,) = measure(tmp_path, source, "eager", matmul_precision="high")

    assert (sample.settings["matmul_precision"], sample.notes) == ("high", ())
    assert sample.arguments.given == {"inputs['steps']": "10"}
    assert sample.arguments.fields == {"inputs['options'].beams": "4"}


def test_on_cuda_a_call_that_draws_random_numbers_gets_no_float64_twin(monkeypatch):
    from types import SimpleNamespace

    import torch

    from drperf.perf.worker import audit
    from drperf.perf.worker.sample import SampleBuilder
    from drperf.perf.worker.subject import Outcome

    def outcome(values):
        return Outcome({"output": values}, {}, is_random=True)

    right = torch.linspace(1, 2, 100)
    other_mask = right * (1 + 0.1 * torch.tensor([1, -1]).repeat(50))
    monkeypatch.setattr(audit, "in_float64", lambda _: outcome(other_mask.double()))
    monkeypatch.setattr(audit, "computed_dtype", lambda *_: torch.float32)
    settings = {"rtol": None, "atol": None, "skip": None}
    case = {"accuracy": settings, "autocast": None, "dtype": "float32", "sizes": {}}
    call, found = SimpleNamespace(sizes={}, check=lambda _: outcome(right)), SampleBuilder()

    audit.Audit(SimpleNamespace(case=case, device="cuda", model=None, label=lambda _: ""), None, found).compare(
        call, outcome(right * 1.2), outcome(right)
    )

    assert found.take()["accurate"] is False


def test_a_workers_own_folders_are_no_part_of_an_argument(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/scratch/3")
    inputs = {"root": str(tree.root), "out": "/scratch/3/out"}

    assert sorted(plain_arguments(inputs, inputs)["given"].values()) == ["$TMPDIR/out", "."]
