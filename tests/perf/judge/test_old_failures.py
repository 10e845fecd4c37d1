"""An old failure hides no new one, and each is called what it is."""

import pytest

from drperf.perf.judge.history import history_of
from drperf.perf.judge.obstacles import relation
from drperf.perf.model.evidence import Fault, Limit, Output, Round, Sample, Trial
from tests.perf.judge.lab import Lab, case, fails, one_cell, only


def wrong(**errors):
    fault = Fault(cause="accuracy", message=f"{min(errors)} differs from eager: by up to {max(errors.values()):.3g}")
    outputs = [Output(path=path, shape=(), values=(1, 1), rtol=1e-3, atol=0) for path in ("logits", "cache")]
    return {"accurate": False, "accuracy_fault": fault, "errors": errors, "outputs": outputs}


def obstacle(source, reached=0, absent=(), raised=True):
    fault = Fault(cause="data_dependent", message=f"no guard on {source}", file="m.py", line=3, source=source)
    fault = fault.model_copy(update={"reached": reached})
    stopped = {"status": "error", "fault": fault} if raised else {"shapes": "partial", "shapes_fault": fault}
    return {**stopped, "lines_absent": absent}


def backed(base, head, **settings):
    """Beside a healthy cell, so that something is always compared."""
    return Lab(only(base, mode="backed"), only(head, mode="backed"), **settings).measure()


@pytest.mark.parametrize(
    ("base", "head", "verdict", "words"),
    [
        (wrong(logits=0.2), wrong(logits=100), "real", "logits is off by 10,000%, and was off by 20% on the base"),
        (wrong(logits=0.2), wrong(logits=0.2, cache=0.1), "real", "cache is off by 10%, and was right on the base"),
        (wrong(logits=0.2), wrong(logits=1e30), "real", "an unbounded amount"),
        (wrong(logits=90), wrong(logits=100), "broken_trunk", "wrong outputs"),
        (wrong(logits=100), wrong(logits=0.2), "broken_trunk", "progress: off by 20%, from 10,000%"),
        (fails(), wrong(logits=0.2), "real", "wrong outputs"),
    ],
)
def test_wrong_outputs_are_judged_by_how_wrong_they_are(base, head, verdict, words):
    found = backed(base, head).finding("accuracy")

    assert found.verdict == verdict and words in found.reason


@pytest.mark.parametrize(("error", "verdict"), [(0.002, "real"), (0.0011, "broken_trunk")])
def test_an_output_that_was_right_at_one_size_must_stay_so(error, verdict):
    base = {**wrong(logits=1), "errors_by_check": {"at batch=8": {}, "at batch=64": {"logits": 1}}}
    head = {**base, "errors_by_check": {"at batch=8": {"logits": error}, "at batch=64": {"logits": 1}}}

    assert backed(base, head).finding("accuracy").verdict == verdict


@pytest.mark.parametrize(("scale", "words"), [(3.28, "by about 228%"), (1.004, "by about 0.4%")])
def test_an_output_that_moved_says_by_how_much(scale, words):
    def giving(factor):
        return {"outputs": [Output(path="logits", shape=(2,), values=(factor, -factor, factor), rtol=1e-3, atol=0)]}

    assert words in backed(giving(1), giving(scale)).finding("accuracy").fault.message


def test_only_a_verified_cell_is_called_fixed():
    fixed = backed(fails(), {}).finding("status")
    halfway = backed(fails(), obstacle("a", raised=False)).finding("status")

    assert fixed.reason.startswith("fixed")
    assert halfway.reason.startswith("progress") and "fixed" not in halfway.reason


@pytest.mark.parametrize("raised", [True, False])
@pytest.mark.parametrize(
    ("base", "head", "verdict", "words"),
    [
        ({"source": "a"}, {"source": "a"}, "broken_trunk", "on the base)"),
        ({"source": "a"}, {"source": "b", "absent": ["a"]}, "broken_trunk", "and this is the next"),
        ({"source": "a"}, {"source": "b", "reached": 5}, "broken_trunk", "and this is the next"),
        ({"source": "a", "absent": ["b"]}, {"source": "b"}, "real", "in another way (no guard on a at m.py:3)"),
    ],
)
def test_an_obstacle_is_the_same_the_next_or_a_new_one(base, head, verdict, words, raised):
    lab = backed(obstacle(**base, raised=raised), obstacle(**head, raised=raised))
    found = lab.finding("status" if raised else "shapes")

    assert found.verdict == verdict and found.reason.endswith(words)


@pytest.mark.parametrize(
    ("changed", "is_same"),
    [
        ({"source": "if  x>'#' :  # why", "reached": 1}, True),
        ({"source": "x > limit"}, True),
        ({"cause": "specialized"}, False),
    ],
)
def test_an_obstacle_is_known_by_its_code_and_cause(changed, is_same):
    fault = Fault(cause="data_dependent", message="", expression="u0 > 1", source='if x > "#":', reached=0)
    old = Sample(tree="old", mode="unbacked", shapes_fault=fault, lines_absent=[changed.get("source", "")])
    new = Sample(tree="new", mode="unbacked", shapes_fault=fault.model_copy(update=changed))

    assert (relation(old, new) == "same") == is_same


def guarded(limit, result):
    fault = Fault(cause="recompile", message="", expression=f"batch <= {limit}", file="m.py", line=11)
    limits = [Limit(sizes={"batch": limit + 1}, fault=fault)] if limit else []
    return {"limits": limits, "trials": [Trial(sizes={"batch": 65}, result=result)]}


@pytest.mark.parametrize(
    ("base", "head", "outcome"),
    [
        (guarded(0, "served"), guarded(64, "refused"), "blocked"),
        (guarded(128, "served"), guarded(64, "refused"), "blocked"),
        (guarded(32, "refused"), guarded(64, "refused"), "pass"),
        (guarded(64, "refused"), guarded(64, "refused"), "pass"),
        (guarded(0, "served"), guarded(64, "rejected"), "pass"),
    ],
)
def test_a_guard_blocks_where_only_the_base_serves_a_size_that_can_run(base, head, outcome):
    lab = Lab(*(lambda run, own=own: own if run.mode == "backed" else fails() for own in (base, head))).measure()

    assert lab.outcome == outcome
    if outcome == "blocked":
        assert lab.finding("shapes").fault.place == "m.py:11"


def test_a_guard_is_tried_where_the_base_pins_another_size():
    pinned = {"shapes": "specialized"}

    assert one_cell(guarded(0, "served") | pinned, guarded(64, "refused") | pinned).measure().outcome == "blocked"


def test_a_widened_guard_is_tried_at_a_size_that_the_base_allows():
    def failing(expression, further, result):
        fault = Fault(cause="recompile", message="", expression=expression)
        return {**guarded(0, result), "limits": [Limit(sizes={"batch": 64}, further=further, fault=fault)]}

    lab = one_cell(failing("batch != 64", [], "served"), failing("batch < 64", [{"batch": 65}], "refused")).measure()

    assert lab.outcome == "blocked" and "batch=65" in lab.finding("shapes").reason


def test_a_guard_that_has_not_been_tried_is_asked_for_and_never_passes():
    lab = one_cell({}, {"limits": guarded(64, "refused")["limits"]}).measure(rounds=2)

    assert [seat.sizes for seat in lab.orders[1].workers] == [({"batch": 65},)] * 2
    assert lab.outcome == "no_result"


LACKING = {"status": "error", "fault": Fault(cause="load", message="No module named 'flash'", lacks="package")}


def trunk(*states):
    """The history after a push from each of these states to the next."""
    rounds = [
        Round(
            id=str(at),
            case=case().key,
            runner="lab",
            samples=[Sample(tree=str(at + n), mode="backed", **states[at + n]) for n in (0, 1)],
        )
        for at in range(len(states) - 1)
    ]
    return history_of([case()], "lab", rounds[-20:], history_of([case()], "lab", rounds[:20]))


@pytest.mark.parametrize(
    ("history", "verdict"),
    [
        ({}, "no_result"),
        (trunk(LACKING, LACKING, LACKING), "no_result"),
        (trunk({}, {}, LACKING, LACKING), "broken_trunk"),
        (trunk({}, *[LACKING] * 30), "broken_trunk"),
        (trunk({}, LACKING, {}, {}), "no_result"),
    ],
)
def test_what_both_sides_lack_is_no_result_unless_a_commit_broke_it(history, verdict):
    assert backed(LACKING, LACKING, history=history).finding("status").verdict == verdict


def test_what_both_sides_lack_comes_with_what_they_were_not_given():
    lacking = {**LACKING, "notes": ["The ignored 'flash.so' is left out"]}

    assert backed(lacking, lacking).finding("status").notes == ("The ignored 'flash.so' is left out",)


def test_an_untracked_file_is_no_fix():
    untracked = {**LACKING, "fault": LACKING["fault"].model_copy(update={"untracked": "flash.py"})}
    found = backed(untracked, {}).finding("status")

    assert found.verdict == "no_result" and "flash.py" in found.reason
    assert backed(LACKING, {}).finding("status").verdict == "improved"


def test_what_only_the_head_lacks_is_its_own_failure():
    assert backed({}, LACKING).finding("status").verdict == "real"


def test_renaming_a_cases_functions_is_explained():
    found = backed({}, fails("m.py defines no `model`.", cause="missing")).finding("status")

    assert found.verdict == "real" and "keep the old names as aliases" in found.reason
