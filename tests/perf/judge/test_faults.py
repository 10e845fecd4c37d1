import pytest

from drperf.perf.model.comparison import History, Quarantine
from drperf.perf.model.evidence import Fault, Output
from tests.perf.judge.lab import CRASH, WRONG, Lab, case, fails, healthy, one_cell, only

STATUS = "encoder backed status"
TWO_CASES = [case(modes=["backed"]), case("decoder", modes=["backed"])]


def crashing(rate):
    return lambda run: CRASH if run.number == 0 or run.rng.random() < rate else {}


@pytest.mark.parametrize(
    ("fault", "rounds"), [(fails(), 6), (fails("no answer", "timeout", "process"), 6), (CRASH, 7)], ids=str
)
def test_a_head_that_always_fails_is_real(fault, rounds):
    lab = one_cell(healthy, fault).measure()

    assert lab.notable() == {STATUS: "real"}
    assert lab.outcome == "blocked"
    assert len(lab.rounds) == rounds


def test_the_same_error_with_other_addresses_paths_and_symbols_is_trunks():
    def broken(run):
        n = run.rng.randrange(10**6)
        message = f"CppCompileError: /tmp/x{n}/c{n:x}.cpp:{n % 97}: buf{n % 40} at {n:#x} needs s{n % 9} > u{n % 7}"
        return fails(message) if run.case == "encoder" else {}

    lab = Lab(broken, broken, cases=TWO_CASES).measure()

    assert lab.notable() == {STATUS: "broken_trunk"}
    assert lab.outcome == "pass"
    assert lab.finding("status").rounds == 2


def test_an_error_whose_message_never_repeats_is_still_trunks():
    def broken(run):
        return fails(f"KeyError: {''.join(run.rng.choices('ghijklmnop', k=8))}") if run.case == "encoder" else {}

    assert Lab(broken, broken, cases=TWO_CASES).measure().notable() == {STATUS: "broken_trunk"}


def test_another_error_than_the_bases_is_real():
    lab = one_cell(fails("RuntimeError: no kernel"), fails("TypeError: bad argument")).measure()

    assert lab.notable() == {STATUS: "real"}
    assert "TypeError" in lab.finding("status").reason


def test_an_old_failure_in_one_model_does_not_hide_a_new_one_in_another():
    lab = Lab(only(fails(), "encoder"), fails(), cases=TWO_CASES).measure()

    assert lab.notable() == {STATUS: "broken_trunk", "decoder backed status": "real"}


def test_old_wrong_outputs_do_not_hide_new_graph_breaks():
    lab = one_cell(WRONG, WRONG | {"graph_breaks": 2}).measure()

    assert lab.notable() == {"encoder backed accuracy": "broken_trunk", "encoder backed graph_breaks": "real"}


@pytest.mark.parametrize(
    ("old", "new", "verdict"), [(4, 40, "real"), (0, 1, "real"), (3, 0, "improved"), (0, 0, "unchanged")]
)
def test_more_graph_breaks_are_real_and_fewer_are_a_win(old, new, verdict):
    finding = one_cell({"graph_breaks": old}, {"graph_breaks": new}).measure().finding("graph_breaks")

    assert (finding.verdict, finding.old, finding.new) == (verdict, old, new)


@pytest.mark.parametrize("fault", [CRASH, fails()], ids=["crash", "error"])
def test_one_failure_that_never_comes_back_is_flaky(fault):
    lab = one_cell(healthy, lambda run: fault if run.number == 0 else {}).measure()

    assert lab.notable() == {STATUS: "flaky"}
    assert lab.outcome == "pass"
    assert [order.cold for order in lab.orders] == [False] * 10 + [True]  # the first compile was lost


def test_a_crash_in_half_the_heads_runs_is_real_although_reruns_pass():
    lab = one_cell(healthy, lambda run: {} if run.number % 2 else CRASH).measure()

    assert lab.notable() == {STATUS: "real"}


def test_crashes_on_both_sides_are_flaky():
    lab = one_cell(crashing(0.5), crashing(0.5)).measure()

    assert lab.notable() == {STATUS: "flaky"}
    assert lab.finding("latency").verdict == "unchanged"


def test_a_base_that_failed_once_does_not_excuse_a_head_that_always_fails():
    assert one_cell(lambda run: fails() if run.number == 0 else {}, fails()).measure().notable() == {STATUS: "real"}


def test_a_base_that_crashed_twice_does_not_hide_a_slowdown():
    lab = one_cell(lambda run: CRASH if run.number < 2 else {}, {"ms": 12}).measure()

    assert lab.notable() == {"encoder backed latency": "real"}


def test_a_fix_is_an_improvement():
    lab = one_cell(fails(), healthy).measure()

    assert (lab.notable(), lab.outcome) == ({STATUS: "improved"}, "pass")


def test_losing_the_mode_is_real_even_when_it_is_faster():
    lab = Lab(healthy, only({"shapes": "specialized", "ms": 8}, mode="unbacked")).measure()

    assert lab.notable() == {"encoder unbacked shapes": "real", "encoder unbacked latency": "skipped"}
    assert [gap.tree for gap in lab.judgement.gaps] == ["t0"]


def test_a_data_dependent_error_behind_a_graph_break_names_its_expression_and_line():
    fault = Fault(cause="data_dependent", message="Could not guard", expression="u0 > 4", file="m.py", line=7)
    broken = {"shapes": "partial", "shapes_fault": fault, "graph_breaks": 1, "break_fault": fault}

    finding = Lab(healthy, only(broken, mode="unbacked")).measure().finding("shapes", "unbacked")

    assert (finding.verdict, finding.fault.expression, finding.fault.place) == ("real", "u0 > 4", "m.py:7")


def test_no_case_or_no_shared_case_is_no_result():
    assert Lab(healthy, healthy, cases=[]).measure().outcome == "no_result"

    lab = one_cell(fails("m.py is not there", cause="missing"), healthy).measure()
    assert lab.notable() == {STATUS: "new", " None status": "no_result"}


@pytest.mark.parametrize("cause", ["infrastructure", "compile"])
def test_a_runner_where_everything_fails_on_both_sides_gives_no_result(cause):
    no_compiler = fails("InvalidCxxCompiler: no working C++ compiler", cause=cause)

    lab = Lab(no_compiler, no_compiler, cases=TWO_CASES).measure()

    assert lab.outcome == "no_result"
    assert len(lab.rounds) == 4


def test_a_mended_runner_gives_a_verdict_when_asked_again():
    def tree(run):
        return fails("no space left", cause="infrastructure") if run.number < 2 else {}

    lab = one_cell(tree, tree).measure()

    assert lab.outcome == "no_result"
    assert lab.measure(at_least=1).outcome == "pass"


@pytest.mark.parametrize("head", [fails("no GPU", "skipped", "skip"), fails("m.py is gone", cause="missing")], ids=str)
def test_a_case_that_stops_running_is_real(head):
    assert one_cell(healthy, head).measure().notable() == {STATUS: "real"}


def test_coverage_is_listed_and_never_blocks():
    missing = only(fails("m.py is not there", cause="missing"), "decoder")
    cases = [case(skipped={"unbacked": "too slow here"}), case("decoder", modes=["backed"])]
    pairs = {1: {"added": [case("vit", modes=["backed"])], "removed": [case("old", modes=["backed"])]}}

    lab = Lab(missing, missing, cases=cases, pairs=pairs).measure()

    assert lab.notable() == {
        "encoder unbacked status": "skipped",
        "decoder backed status": "skipped",
        "vit backed status": "new",
        "old backed status": "removed",
    }
    assert "rebase" in lab.finding("status", case="decoder").reason
    assert lab.outcome == "pass"
    assert lab.runs["t1", "vit", "backed"] == 1


def test_becoming_really_unbacked_is_a_win_whatever_it_costs():
    lab = Lab(only({"shapes": "partial"}, mode="unbacked"), only({"ms": 13}, mode="unbacked")).measure()

    assert lab.notable() == {"encoder unbacked shapes": "improved", "encoder unbacked latency": "skipped"}
    latency = lab.finding("latency", "unbacked")
    assert latency.new / latency.old == pytest.approx(1.3, rel=0.02)


@pytest.mark.parametrize(("same_as_base", "verdict"), [(True, "real"), (False, "unchanged")])
def test_outputs_that_move_in_eager_too_block_under_same_as_base(same_as_base, verdict):
    old, new = ({"outputs": [Output(path="logits", shape=[2], values=[1, v], rtol=1e-4, atol=1e-4)]} for v in (2, 3))

    finding = one_cell(old, new, case={"accuracy": {"same_as_base": same_as_base}}).measure().finding("accuracy")

    assert finding.verdict == verdict
    assert "logits differs from the base's" in finding.reason


def test_outputs_that_can_no_longer_be_checked_give_no_result():
    unchecked = {"accurate": None, "unchecked": "Two seeded eager calls disagree, so outputs were not checked."}
    lab = one_cell(healthy, unchecked).measure()

    assert lab.notable() == {"encoder backed accuracy": "no_result"}
    assert "eager calls disagree" in lab.finding("accuracy").reason
    assert one_cell(unchecked, unchecked).measure().outcome == "pass"


def test_inputs_of_another_shape_give_no_result():
    lab = one_cell(healthy, {"inputs": "float32[4]", "ms": 5}).measure()

    assert lab.notable() == {"encoder backed latency": "no_result"}


def test_an_error_that_trunk_has_now_and_then_is_not_real_after_two_rounds():
    history = {case().cell("backed", "lab"): History(runs=40, failures={"error: RuntimeError: no kernel": 1})}

    def head(run):
        return fails() if run.number < 2 else {}

    assert one_cell(healthy, head).measure(rounds=2).notable() == {STATUS: "real"}
    assert one_cell(healthy, head, history=history).measure(rounds=2).notable() == {STATUS: "no_result"}
    assert one_cell(healthy, head, history=history).measure().notable() == {STATUS: "flaky"}


def test_a_quarantined_cell_may_crash_now_and_then_but_not_always():
    quarantine = [Quarantine(case="enc*", metric="status", reason="driver bug")]

    assert one_cell(healthy, crashing(0.3), quarantine=quarantine).measure().notable() == {STATUS: "unstable"}
    assert one_cell(healthy, CRASH, quarantine=quarantine).measure().notable() == {STATUS: "real"}


def test_a_rerun_waits_only_as_long_as_the_bases_time_allows():
    lab = one_cell({"ready_s": 20}, fails("no answer", "timeout", "process")).measure()

    assert [[seat.timeout for seat in order.workers] for order in lab.orders] == [[None, None]] + [[320, 320]] * 5


def test_wrong_outputs_that_turn_into_nan_are_a_new_failure():
    def verdict(*errors):
        faults = (Fault(cause="accuracy", message=f"logits: 3 of 8 elements, by up to {error}") for error in errors)
        lab = one_cell(*({"accurate": False, "accuracy_fault": fault} for fault in faults))
        return lab.measure().finding("accuracy").verdict

    assert verdict(0.3, "nan") == verdict(0.3, "inf") == "real"
    assert verdict(0.3, 0.4) == verdict("nan", "inf") == verdict("nan", 0.3) == "broken_trunk"


def test_latency_is_judged_where_neither_side_holds_its_mode():
    lab = one_cell({"shapes": "specialized"}, {"shapes": "partial", "ms": 30}).measure()

    assert lab.notable() == {"encoder backed shapes": "broken_trunk", "encoder backed latency": "real"}
