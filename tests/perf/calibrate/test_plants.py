"""The planted changes, in real workers."""

from types import SimpleNamespace

import pytest

from drperf.perf.calibrate.plants import BASE, with_plants
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from tests.perf.measure.trees import assert_proved, make_case, runner_in, write_tree

pytestmark = pytest.mark.slow

MODELS = """
import dataclasses

@dataclasses.dataclass
class Batch:
    x: torch.Tensor

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = torch.nn.Linear(4, 4)

    def forward(self, x):
        return {"loss": self.encoder(x).square().mean()}

    def generate(self, x):
        return self.encoder(x).argmax(-1)

def batches(batch):
    return (Batch(torch.randn(batch, 4)),)

def function():
    weight = torch.randn(4, 4)
    return lambda batch: Batch(batch.x @ weight)
"""
CASES = {
    "a module in training": {"model": "case.py:Net", "phase": "training"},
    "a function of dataclasses": {"model": "case.py:function", "inputs": "case.py:batches"},
    "an entry with integer outputs": {"model": "case.py:Net", "entry": "generate"},
    "a target": {"model": "case.py:Net", "entry": "generate", "compile": {"target": "encoder"}},
}


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    root = tmp_path_factory.mktemp("trees")
    for tree in (BASE, "wrong_output", "pinned_size", "slowdown"):
        write_tree(root / tree, MODELS)
    with runner_in(root) as runner:

        def samples(plant, trees, timed=False, **fields):
            workers = tuple(WorkerSpec(tree=tree, mode="backed", thorough=False, timed=timed) for tree in trees)
            return runner.take(with_plants(RoundSpec(case=make_case(**fields), workers=workers), plant, root)).samples

        yield samples


@pytest.mark.parametrize("fields", CASES.values(), ids=CASES)
def test_a_planted_fault_shows_as_itself_and_as_nothing_else(take, fields):
    wrong, pinned = take("wrong_output", ["wrong_output", "pinned_size"], **fields)

    assert (wrong.fault, wrong.shapes) == (None, "verified")
    assert (pinned.fault, pinned.shapes, pinned.accurate) == (None, "specialized", True)
    assert wrong.accurate is False


def test_a_planted_slowdown_is_inside_what_the_worker_times(take):
    # The threshold makes it 50 times the call, which no noise hides.
    base, slowed = take(
        "slowdown", [BASE, "slowdown"], True, model="case.py:Net", metrics=[], thresholds={"latency": "3000%"}
    )

    assert_proved(base)
    assert_proved(slowed)
    assert min(min(slowed.turns_ms)) > 5 * min(min(base.turns_ms))


def test_the_slowdown_is_five_percent_of_the_whole_call_with_its_backward_pass(monkeypatch):
    from drperf.perf.suites import planted

    now = SimpleNamespace(s=0.0)

    def read_clock():
        now.s += 1e-6
        return now.s

    def forward():
        now.s += 0.002

    class Call:
        def run(self, function):
            started = now.s
            function()
            now.s += 0.004
            return None, now.s - started

    monkeypatch.setattr(planted, "time", SimpleNamespace(perf_counter=read_clock))
    planted.slow_down(Call, SimpleNamespace, 0.05)
    call = Call()

    assert [call.run(forward)[1] / 0.006 for _ in range(4)] == pytest.approx([1, 1.05, 1.05, 1.05], abs=0.001)
