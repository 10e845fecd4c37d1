import pytest

from drperf.perf.judge import judge
from drperf.perf.model.comparison import Versus, Waiver
from drperf.perf.model.sameness import Difference, Sameness
from tests.perf.judge.lab import WRONG, Lab, case, one_cell, only

MODES = ("backed", "unbacked")


def proofs(*steps, modes=MODES, of=None, **fields):
    key = (of or case()).key
    return [Sameness(case=key, mode=m, base=f"t{n - 1}", head=f"t{n}", **fields) for n in steps for m in modes]


def workers(lab):
    return {(worker.tree, worker.mode) for order in lab.orders for worker in order.workers}


def test_a_cell_that_is_the_same_program_passes_with_no_round():
    lab = Lab({}, {}, proofs=proofs(1)).measure()

    assert (lab.outcome, lab.rounds) == ("pass", [])
    assert {(f.verdict, f.evidence) for f in lab.judgement.findings} == {("unchanged", "same_program")}


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"proofs": proofs(1, difference=Difference(code="graph"), touched="net.py")}, "graph differs, after a change"),
        ({"proofs": [*proofs(1, difference=Difference(code="network")), *proofs(1)]}, "the network"),
        ({"proofs": proofs(1), "cases": [case(always_time=True)]}, "--always-time"),
        ({"proofs": proofs(1), "distrusted": [case().cell(mode, "lab") for mode in MODES]}, "once wrong"),
    ],
)
def test_any_other_is_timed_and_says_why(settings, why):
    lab = Lab({}, {"ms": 11}, **settings).measure()

    assert (lab.finding("latency").verdict, lab.finding("latency").evidence) == ("real", "timed")
    assert why in lab.finding("status").why_timed


def test_a_timing_overrules_a_proof():
    lab = Lab({}, {"ms": 11}, proofs=proofs(1)).measure(at_least=2, proves=False)
    assert lab.finding("latency").verdict == "real"


def test_backed_mode_is_timed_too_where_only_unbacked_differs_since_the_gap_is_judged():
    differs = {"difference": Difference(code="code")}
    unbacked = Lab(
        {}, only({"ms": 11}, mode="unbacked"), proofs=[*proofs(1), *proofs(1, modes=["unbacked"], **differs)]
    )
    backed = Lab({}, {}, proofs=[*proofs(1), *proofs(1, modes=["backed"], **differs)])

    assert unbacked.measure().finding("gap", "unbacked").verdict == "real"
    assert workers(backed.measure()) == {("t0", "backed"), ("t1", "backed")}


def test_compile_time_is_judged_without_timing_where_the_compilers_path_changed():
    lab = Lab({}, {"compile_s": 30}, proofs=proofs(1, judges_compile_time=True)).measure()

    assert set(lab.notable()) == {"encoder backed compile_time", "encoder unbacked compile_time"}
    assert (lab.outcome, lab.finding("latency").evidence) == ("blocked", "same_program")
    assert not any(worker.timed for order in lab.orders for worker in order.workers)


def test_a_mode_that_was_not_verified_is_still_shown():
    lab = Lab({}, {}, proofs=proofs(1, shapes="partial", shapes_message="a graph break")).measure()
    assert (lab.outcome, lab.finding("shapes").verdict) == ("pass", "broken_trunk")


def test_of_a_stack_only_the_pr_that_changes_the_model_is_timed():
    slow = {"ms": 11}
    lab = Lab({}, {}, {}, slow, slow, slow, proofs=proofs(1, 2, 4, 5)).measure()

    assert {tree for tree, _ in workers(lab)} == {"t2", "t3"}
    assert [set(lab.notable(pr).values()) for pr in range(1, 6)] == [
        set(),
        set(),
        {"real"},
        {"inherited"},
        {"inherited"},
    ]


def test_small_changes_still_add_up_across_a_pr_that_is_the_same():
    lab = Lab({}, {}, {"ms": 10.2}, {"ms": 10.2}, {"ms": 10.41}, proofs=proofs(1, 3)).measure()
    assert lab.finding("latency", pr=4, scope="stack").verdict == "real"


@pytest.mark.parametrize("seed", range(10))
def test_a_slowdown_far_past_any_noise_takes_at_most_three_rounds(seed):
    lab = Lab({}, {"ms": 35}, noise=0.03, seed=seed).measure()
    assert lab.finding("latency").verdict == "real" and len(lab.rounds) <= 3


def test_a_blocked_case_is_timed_no_further_until_its_fault_is_waived():
    lab = one_cell({}, WRONG | {"ms": 10.6}).measure()

    assert lab.finding("latency").verdict == "skipped" and lab.finding("latency").has_code("blocked_already")
    assert [order.workers[0].timed for order in lab.orders] == [True, True, False, False, False, False]

    waiver = Waiver(by="a", reason="b", case="encoder", signature=lab.finding("accuracy").signature)
    waived = one_cell({}, WRONG | {"ms": 10.6}, pairs={1: {"waivers": [waiver]}})
    waived.rounds = lab.rounds
    assert waived.measure().finding("latency").verdict == "real"


def test_the_likeliest_suspect_goes_first_and_fail_fast_stops_at_it():
    cases = [case(name) for name in ("a", "b", "c")]
    codes = zip(cases, ("network", "weights", "graph"), strict=True)
    known = [proof for each, code in codes for proof in proofs(1, of=each, difference=Difference(code=code))]

    lab = Lab({}, only({"ms": 12}, case="b"), cases=cases, proofs=known).measure(fails_fast=True)

    assert "".join(order.case.name for order in lab.orders) == "cbbbbbb"
    assert lab.outcome == "blocked" and "first finding that blocks" in lab.ending.reason


def test_two_settings_are_compared_in_turns_and_never_block():
    versus = Versus(case=case().key, other=case(dtype="bfloat16"), tree="t1", label="dtype=bfloat16")
    lab = Lab(
        {}, lambda run: {"ms": 20 if run.dtype == "bfloat16" else 10}, proofs=proofs(1), versus=[versus]
    ).measure()

    changes = [change for change in judge(lab.comparison, lab.rounds).versus if change.metric == "latency"]
    assert [change.interval[0] < 1 < change.interval[1] for change in changes] == [True, True]
    assert (lab.outcome, lab.finding("latency").evidence) == ("pass", "same_program")


def test_the_implementations_of_one_model_share_their_rounds():
    cases = [case(name, group=group, modes=["backed"]) for name, group in (("a", "x"), ("b", "y"), ("c", "x"))]

    lab = Lab(lambda run: {"ms": 20 if run.case == "c" else 10}, cases=cases, noise=0).measure()

    assert [[order.case_of(worker).name for worker in order.workers] for order in lab.orders] == [["a", "c"], ["b"]]
    latency = {cell.case: cell.latency_ms for cell in lab.judgement.cells}
    assert latency["c"] == pytest.approx(2 * latency["a"])
