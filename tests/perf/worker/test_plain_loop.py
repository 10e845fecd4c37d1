"""What the steps after the timing find: the plain loop, and sizes past a guard."""

import pytest

from drperf.perf.worker import memory
from drperf.perf.worker.growth import Growth
from tests.perf.measure.trees import assert_proved, measure, measure_trees

NET = """
import os, time

KEPT = []

@torch.library.custom_op("case::stage", mutates_args=())
def stage(x: torch.Tensor, calls: torch.Tensor) -> torch.Tensor:
    OUTSIDE
    return x + 1

stage.register_fake(lambda x, calls: torch.empty_like(x))

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.steps, self.last = 0, None

    def forward(self, x):
        self.calls += 1
        INSIDE
        return stage(x, self.calls)

def model():
    return Net()
"""


def net(inside="pass", outside="pass"):
    return NET.replace("INSIDE", inside).replace("OUTSIDE", outside)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    trees = {
        "steady": net(),
        "counter": net("self.steps += 1"),
        "settles": net("self.last = x + 1 if self.last is None else x + self.last"),
        "leak": net(outside="KEPT.append(torch.ones(4096)) if calls > 1 else None"),
        "stall": net(outside="time.sleep(0.3 * (calls == 3).item())"),
        "raises": net(outside="assert calls < 4, 'the cache is full'; KEPT.append(torch.ones(4096))"),
        "raises later": net("self.steps = min(self.steps + 1, 2)", "assert calls < 40, 'the cache is full'"),
        "dies": net(outside="os.abort() if calls > 3 else None"),
    }
    return measure_trees(tmp_path_factory.mktemp("loops"), trees, "backed", spec={"loop": True})


def test_the_loop_costs_no_cell_its_proof_or_its_timing(samples):
    for sample in samples.values():
        assert_proved(sample)


def test_a_steady_model_shows_nothing(samples):
    loop = samples["steady"].loop

    assert loop.calls > 4 and (loop.recompiles, loop.error) == (0, None)


def test_state_that_compiles_again_at_every_call_is_named_with_its_guard_and_line(samples):
    loop = samples["counter"].loop

    assert (loop.keeps_recompiling, loop.first_recompile) == (True, 2)
    assert "self.steps" in loop.recompile_fault.expression
    assert (loop.recompile_fault.file, loop.recompile_fault.source) == ("case.py", "self.steps += 1")


def test_state_that_settles_is_told_from_it(samples):
    assert (samples["settles"].loop.recompiles, samples["settles"].loop.keeps_recompiling) == (1, False)


def test_growth_is_counted_by_the_call(samples):
    assert samples["leak"].loop.growth_bytes - samples["steady"].loop.growth_bytes == pytest.approx(2**14, rel=0.1)


def test_growth_is_read_behind_an_error(samples):
    loop = samples["raises"].loop

    assert loop.held_calls > 0 and loop.growth_bytes == pytest.approx(2**14, rel=0.2)


def test_an_error_is_seen_behind_a_recompile_that_settles(samples):
    loop = samples["raises later"].loop

    assert (loop.calls, loop.error_call, loop.keeps_recompiling) == (39, 40, False) and loop.held_calls > 0


@pytest.mark.parametrize(("calls", "size"), [(2, 10**6), (10_000, 1_200_000), (10_000, 10**9)])
def test_growth_is_read_in_two_calls_and_ends_a_loop_in_time(monkeypatch, calls, size):
    used = [0]
    monkeypatch.setattr(memory, "in_use", lambda _: memory.InUse(used[0], 0))
    growth = Growth("cpu")
    while growth.calls < calls and not growth.is_too_large:
        used[0] += size
        growth.count()

    assert growth.bytes_per_call() == size and used[0] <= 2**31


def test_a_stall_is_not_trimmed(samples):
    loop = samples["stall"].loop

    assert loop.longest_ms >= 300 and loop.mean_ms * loop.calls >= 300


def test_an_error_or_a_crash_ends_only_the_loop(samples):
    assert (samples["raises"].loop.calls, samples["raises"].loop.error.message) == (
        3,
        "AssertionError: the cache is full",
    )
    assert "SIGABRT" in samples["dies"].loop.error.message


def test_each_guard_comes_with_the_nearest_allowed_size_that_fails_it(tmp_path):
    source = """
    def model():
        def forward(x, y):
            x = x + 1 if x.shape[0] > 5000 else x
            x = x + 2 if y.shape[0] * y.shape[1] > 30000 else x
            x = x + 3 if x.shape[0] * 4 >= 2**31 else x
            x = x + 4 if y.shape[1] > 700 else x
            torch._dynamo.graph_break()
            return x + 5 if x.shape[0] == 900 else x + y.sum()
        return forward

    def inputs(batch, seq):
        return torch.randn(batch, 4), torch.randn(batch, seq + 1)
    """
    sizes = {"sizes": {"batch": 6, "seq": 9}, "dynamic": {"batch": {"multiple_of": 2}, "seq": {"max": 512}}}
    (sample,) = measure(tmp_path, source, "backed", **sizes)

    assert_proved(sample)
    assert all(bool(limit.further) == ("!=" not in limit.fault.expression) for limit in sample.limits)
    assert {limit.fault.expression: (limit.sizes, limit.fault.line) for limit in sample.limits} == {
        "batch <= 5000": ({"batch": 5002, "seq": 9}, 9),
        "batch*(seq + 1) <= 30000": ({"batch": 3002, "seq": 9}, 10),
        "batch != 900": ({"batch": 900, "seq": 9}, 14),
    }


def test_a_size_is_served_refused_or_one_that_the_case_cannot_run_at(tmp_path):
    source = """
    def model():
        table = torch.randn(200, 4)
        return lambda x: x + table[torch.arange(x.shape[0])] * (2 if x.shape[0] > 100 else 1)
    """
    seat = {"sizes": [{"batch": 100}, {"batch": 101}, {"batch": 201}, {"batch": 2**40}]}
    (sample,) = measure_trees(tmp_path, {"tree": source}, "backed", spec=seat).values()

    assert_proved(sample)
    assert [trial.result for trial in sample.trials] == ["served", "refused", "rejected", "rejected"]
