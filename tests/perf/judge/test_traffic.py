"""Recompiles and latency over a case's traffic, and the warm start."""

import math

import pytest

from drperf.perf.model.evidence import CacheUse, Fault, Replay, Stall
from tests.perf.judge.lab import Lab, case, one_cell

TRAFFIC = {"traffic": {"batch": {"min": 1, "max": 64}}}
GUARD = Fault(cause="recompile", message="It compiles again", expression="batch <= 32", file="net.py", line=7)


def replay(*recompiled_at, stall_s=2, small=1, large=30, ms=10, **fields):
    stalls = [
        Stall(request=at, sizes={"batch": 40}, seconds=stall_s, cause=GUARD if at > 1 else None)
        for at in (1, *recompiled_at)
    ]

    def sample(run):
        noise = math.exp(run.rng.gauss(0, 0.003))
        totals = {"compiles": len(stalls), "stall_s": stall_s * len(stalls), "mean_ms": ms * noise}
        traffic = Replay(requests=300, stalls=stalls, **totals, **fields)
        return {"traffic": traffic, "small_ms": small * noise, "large_ms": large * noise, "ms": ms}

    return sample


def test_each_new_recompile_blocks_with_its_guard_line_and_request():
    lab = one_cell(replay(66), replay(12, 66, 190), case=TRAFFIC).measure()

    found = lab.finding("recompiles")
    assert (found.verdict, found.old, found.new, found.fault) == ("real", 1, 3, GUARD)
    assert found.notes == tuple(
        f"request {at} (batch=40) compiles again, as the guard batch <= 32 fails at net.py:7" for at in (12, 190)
    )
    assert not any(worker.timed for order in lab.orders[2:] for worker in order.workers)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (replay(5), replay(9), "unchanged"),
        (replay(5, 9), replay(9), "improved"),
        (replay(5), replay(5, limit=2, limit_at=30), "real"),
        (replay(5, limit=2, limit_at=30), replay(5, limit=2, limit_at=30), "broken_trunk"),
        (replay(5, limit=2, limit_at=30), replay(5, 30, 31), "improved"),
    ],
)
def test_the_count_and_the_recompile_limit_decide(old, new, verdict):
    found = one_cell(old, new, case=TRAFFIC).measure().finding("recompiles")

    assert found.verdict == verdict
    assert ("recompile limit of 2 at request 30" in found.reason) == (verdict in ("real", "broken_trunk"))


@pytest.mark.parametrize(("slower", "metric"), [({"small": 1.1}, "small_latency"), ({"large": 33}, "large_latency")])
def test_a_slowdown_at_only_one_end_of_the_sizes_blocks(slower, metric):
    lab = one_cell(replay(), replay(**slower, ms=10.2), case=TRAFFIC).measure()

    assert lab.notable() == {f"encoder backed {metric}": "real"}


@pytest.mark.parametrize(
    ("backed", "when", "requests"),
    [
        (replay(5, 9, ms=8), "after", 2000),
        (replay(5, 9, ms=12), "never", None),
        (replay(stall_s=1, ms=8), "always", None),
        (replay(stall_s=1, ms=12), "until", 500),
    ],
)
def test_backed_overtakes_unbacked_once_its_faster_calls_have_paid_for_its_stalls(backed, when, requests):
    lab = Lab(lambda run: (backed if run.mode == "backed" else replay())(run), cases=[case(**TRAFFIC)]).measure()

    found = lab.judgement.cells[0].overtaking
    assert (found.when, found.requests) == (when, requests and pytest.approx(requests, rel=0.05))


def test_calls_that_are_too_close_give_only_the_earliest_request():
    lab = Lab(lambda run: replay(*[5] * (run.mode == "backed"))(run), cases=[case(**TRAFFIC)]).measure()

    found = lab.judgement.cells[0].overtaking
    assert (found.when, found.requests > 2 / (0.05 * 0.010)) == ("unclear", True)


def starts(seconds, bypassed=(), missed=()):
    def sample(run):
        warm = seconds * math.exp(run.rng.gauss(0, 0.03)) if run.number else None
        return {"warm_start_s": warm, "caches": CacheUse(bypassed=bypassed, missed=missed if warm else ["Inductor"])}

    return sample


@pytest.mark.parametrize(
    ("head", "said"),
    [
        (starts(4, bypassed=["AOTAutograd: an unsupported call"]), "bypasses its compile cache (AOTAutograd: an uns"),
        (starts(4, missed=["Inductor"]), "the cache of Inductor now misses in a new process"),
        (starts(4), "slower to start with a filled cache"),
    ],
)
def test_a_slower_warm_start_blocks_with_its_cause(head, said):
    lab = one_cell(starts(2), head).measure()

    assert lab.notable() == {"encoder backed warm_start": "real"}
    assert said in lab.finding("warm_start").reason
    assert all(order.warm and not order.workers[0].timed for order in lab.orders[2:])


@pytest.mark.parametrize(("old", "new"), [(2, 2), (2, 2.2), (0.1, 0.25)])
def test_a_warm_start_that_is_hardly_slower_costs_no_round(old, new):
    lab = one_cell(starts(old), starts(new)).measure()

    assert (lab.finding("warm_start").verdict, len(lab.rounds)) == ("unchanged", 2)


@pytest.mark.parametrize(("bypassed", "rounds"), [((), 1), (["Inductor: a custom pass"], 2)])
def test_only_a_new_bypass_asks_for_a_warm_round_and_one_that_costs_nothing_is_a_note(bypassed, rounds):
    lab = one_cell(starts(2), starts(2, bypassed), case={"metrics": ["compile_time"]}).measure()

    assert (lab.outcome, len(lab.rounds)) == ("pass", rounds)
    assert any("a custom pass" in note for each in lab.judgement.findings for note in each.notes) == bool(bypassed)
