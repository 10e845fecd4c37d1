"""Recompiles and latency over a case's traffic, and the warm start."""

import math
from random import Random

import pytest

from drperf.perf.model.comparison import Quarantine, Waiver
from drperf.perf.model.evidence import CacheUse, Fault, Loop, Replay, Stall
from drperf.perf.model.sameness import Sameness
from tests.perf.judge.lab import Lab, Run, case, one_cell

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
        (replay(5, limit=2, limit_at=30), replay(5), "improved"),
        (replay(5, limit=2, limit_at=30), replay(*range(2, 60)), "real"),
    ],
)
def test_the_count_and_the_recompile_limit_decide(old, new, verdict):
    found = one_cell(old, new, case=TRAFFIC).measure().finding("recompiles")

    assert found.verdict == verdict
    assert ("recompile limit of 2 at request 30" in found.reason) == bool(
        new(Run(case(), "", 0, Random(0)))["traffic"].limit
    )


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


def test_a_cache_that_newly_misses_blocks_a_cell_that_one_round_would_clear():
    lab = one_cell(starts(2), starts(4, missed=["Inductor"]), case={"metrics": ["compile_time"]}).measure()

    assert (lab.outcome, lab.finding("warm_start").verdict) == ("blocked", "real")


@pytest.mark.parametrize("bypassed", [(), ["Inductor: a custom pass"]])
def test_one_more_round_reads_the_warm_start_and_a_bypass_that_costs_nothing_is_a_note(bypassed):
    lab = one_cell(starts(2), starts(2, bypassed), case={"metrics": ["compile_time"]}).measure()

    assert (lab.outcome, len(lab.rounds)) == ("pass", 2)
    assert any("a custom pass" in note for each in lab.judgement.findings for note in each.notes) == bool(bypassed)


@pytest.mark.parametrize("seed", range(5))
def test_a_count_that_varies_on_both_sides_blocks_nothing(seed):
    def either(run):
        return replay(*[5, 9][: run.rng.randint(1, 2)])(run)

    assert one_cell(either, either, case=TRAFFIC, seed=seed).measure().outcome == "pass"


def test_waiving_a_recompile_in_traffic_leaves_those_of_the_plain_loop():
    def looping(tree, **loop):
        return lambda run: tree(run) | {"loop": Loop(calls=100, **loop)}

    waiver = Waiver(by="a", reason="fine", case="encoder", metric="recompiles", signature="in traffic", size=1)
    head = looping(replay(5), recompiles=4, keeps_recompiling=True, first_recompile=2)
    lab = one_cell(looping(replay()), head, case=TRAFFIC, pairs={1: {"waivers": [waiver]}}).measure()

    assert [each.verdict for each in lab.judgement.findings if each.metric == "recompiles"] == ["waived", "real"]


def test_a_quarantine_of_latency_covers_the_small_and_large_requests():
    quarantine = [Quarantine(case="encoder", metric="latency", reason="noisy")]
    lab = one_cell(replay(), replay(small=1.08, large=32.4, ms=10.8), case=TRAFFIC, quarantine=quarantine).measure()

    assert set(lab.notable().values()) == {"unstable"}


@pytest.mark.parametrize("metrics", [["compile_time"], ["warm_start"]])
def test_a_change_to_the_compiler_that_leaves_the_program_alone_still_has_its_warm_start_judged(metrics):
    key = case(modes=["backed"], metrics=metrics).key
    proof = Sameness(case=key, mode="backed", base="t0", head="t1", touched="codecache.py", judges_compile_time=True)
    lab = one_cell(starts(2), starts(20, missed=["Inductor"]), case={"metrics": metrics}, proofs=[proof]).measure()

    assert lab.notable() == {"encoder backed warm_start": "real"}


def test_a_cell_whose_second_round_dropped_its_cache_gets_a_warm_one():
    def retuned(tree):
        return lambda run: tree(run) | ({"warm_start_s": None} if run.number < 2 else {})

    lab = one_cell(retuned(starts(2)), retuned(starts(20))).measure()

    assert lab.notable() == {"encoder backed warm_start": "real"}


def test_an_impossible_mean_gives_no_answer_on_overtaking():
    lab = Lab(lambda run: replay(ms=10)(run) | {"traffic": replay(ms=1e-310)(run)["traffic"]}, cases=[case(**TRAFFIC)])

    assert lab.measure().judgement.cells[0].overtaking is None
