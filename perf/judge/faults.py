"""Rulings on what a cell does or does not do: run, hold its mode, give right outputs, stay in one graph."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from perf.case import Mode
from perf.evidence import Fault, Output, Sample
from perf.judge import signature
from perf.judge.breaks import breaks_ruling
from perf.judge.question import Question
from perf.judge.repeats import weigh
from perf.judge.ruling import Ruling
from perf.judge.series import sides

Runs = Sequence[tuple[Sample, Sample]]
# A base that crashes now and then must not pass for one that always does, or the head would never be timed.
CRASHES_TO_BE_BROKEN = 5
_ERRATIC = ("crash", "oom", "timeout")
_UNPROVED = {
    "specialized": "a dynamic size is pinned to a constant",
    "backed": "asked for unbacked, but compiled as backed",
    "partial": "only part of it is compiled as dynamic",
    "eager": "nothing is compiled",
}


def fault_rulings(question: Question, mode: Mode) -> Iterator[Ruling]:
    every = [(old, new) for _, old, new in sides(question.rounds, (question.base, mode), (question.head, mode))]
    runs = [(old, new) for old, new in every if not (machine_fault(old) or machine_fault(new))]
    yield _status(question, mode, runs)
    if ran := [(old, new) for old, new in runs if old.status == new.status == "ok"]:
        if any(new.shapes for _, new in ran):
            yield _shapes(question, mode, ran)
        yield from _accuracy(question, mode, ran)
        if breaks := breaks_ruling(question, mode, ran):
            yield breaks


def machine_fault(sample: Sample) -> Fault | None:
    return sample.fault if sample.fault and sample.fault.cause == "infrastructure" else None


def absent(sample: Sample) -> bool:
    return sample.status == "skipped" or (sample.fault is not None and sample.fault.cause == "missing")


def describe_status(sample: Sample) -> str:
    words = {"crash": "crashes", "timeout": "times out", "oom": "runs out of memory", "skipped": "skips itself"}
    what = "is missing" if sample.fault and sample.fault.cause == "missing" else words.get(sample.status, "fails")
    return f"{what}: {sample.fault.message}" if sample.fault else what


def describe_shapes(sample: Sample) -> str:
    if sample.shapes_fault and sample.shapes_fault.cause == "data_dependent":
        return "a data-dependent error keeps it from compiling as one dynamic graph"
    return _UNPROVED[str(sample.shapes)]


def describe_accuracy(sample: Sample) -> str:
    return "wrong outputs" + (f": {sample.accuracy_fault.message}" if sample.accuracy_fault else "")


def _status(question: Question, mode: Mode, runs: Runs) -> Ruling:
    if not runs:
        return Ruling(mode, "status", "pending", "it has not been measured", wants=question.places(mode))
    old, new = runs[-1]
    settled = Ruling(mode, "status", "unchanged", "runs on both sides", len(runs), old.status, new.status)
    if all(absent(before) for before, _ in runs):
        if not absent(new):
            fate = "" if new.status == "ok" else f", and it {describe_status(new)}"
            return replace(settled, verdict="new", reason=f"the base does not run it{fate}", fault=new.fault)
        reason = (
            f"it {describe_status(new)}" if new.status == "skipped" else "neither tree has it yet: rebase to run it"
        )
        return replace(settled, verdict="skipped", reason=reason, fault=new.fault)
    if len(runs) > 1 and all(before.status != "ok" and absent(after) for before, after in runs):
        return replace(settled, verdict="skipped", reason=f"it fails on the base, and now {describe_status(new)}")
    ruling = _by_repeats(question, settled, runs, signature.of_status, describe_status, lambda s: (s.status, s.fault))
    if ruling.verdict not in ("flaky", "unstable") or any(a.status == b.status == "ok" for a, b in runs):
        return ruling
    if any(a.status == "ok" for a, _ in runs) and any(b.status == "ok" for _, b in runs):
        reason = f"{ruling.reason}; the two sides have not yet run together"
        return replace(ruling, verdict="pending", reason=reason, wants=question.places(mode), apart=True)
    return replace(ruling, apart=True)


def _shapes(question: Question, mode: Mode, ran: Runs) -> Ruling:
    old, new = ran[-1]
    settled = Ruling(mode, "shapes", "unchanged", f"verified as {mode}", len(ran), old.shapes, new.shapes)
    if all(before.shapes == "eager" != after.shapes for before, after in ran):
        return replace(settled, verdict="improved", reason="it is compiled now, and was not on the base")
    return _by_repeats(
        question, settled, ran, signature.of_shapes, describe_shapes, lambda s: (s.shapes, s.shapes_fault)
    )


def _accuracy(question: Question, mode: Mode, ran: Runs) -> Iterator[Ruling]:
    moved = [old.inputs == new.inputs and _moved(old.outputs, new.outputs) for old, new in ran]
    if question.case.accuracy.same_as_base:
        ran = [(old, _unlike_base(new, path) if path else new) for (old, new), path in zip(ran, moved, strict=True)]
    if all(new.accurate is None for _, new in ran):
        if all(old.accurate for old, _ in ran):
            yield _unchecked(question, mode, ran)
        return
    note = f"; {moved[0]} differs from the base's" if all(moved) else ""
    settled = Ruling(mode, "accuracy", "unchanged", f"outputs are right{note}", len(ran), "right", "right")
    if note:
        settled = replace(settled, fault=Fault(cause="accuracy", message=f"{moved[0]} differs from the base's"))
    # From NaN to merely wrong is no new failure.
    worsened = any(signature.not_finite(new) for _, new in ran)
    yield _by_repeats(
        question,
        settled,
        ran,
        signature.of_accuracy if worsened else signature.of_wrong_output,
        describe_accuracy,
        lambda s: ("wrong" if s.accurate is False else "right", s.accuracy_fault),
    )


def _unchecked(question: Question, mode: Mode, ran: Runs) -> Ruling:
    """A change must not pass by making its outputs impossible to check."""
    why = next((f": {note}" for note in ran[-1][1].notes if "check" in note), "")
    reason = f"outputs were checked on the base, and cannot be on the head{why}"
    ruling = Ruling(mode, "accuracy", "no_result", reason, len(ran), "right", "unchecked", signature="unchecked")
    return ruling if len(ran) > 1 else replace(ruling, verdict="pending", wants=question.places(mode))


def _moved(old: Sequence[Output], new: Sequence[Output]) -> str | None:
    """The first output that is not what it was on the base."""
    if not old or not new:
        return None
    after = {output.path: output for output in new}
    for before in old:
        now = after.get(before.path)
        if now is None or (now.shape, len(now.values)) != (before.shape, len(before.values)):
            return before.path or "the output"
        for a, b in zip(before.values, now.values, strict=True):
            if not (a == b or abs(a - b) <= before.atol + before.rtol * abs(a) or (math.isnan(a) and math.isnan(b))):
                return before.path or "the output"
    return None


def _unlike_base(sample: Sample, path: str) -> Sample:
    if sample.accurate is False:
        return sample
    fault = Fault(cause="accuracy", message=f"{path} differs from the base's, and `same_as_base` is set")
    return sample.model_copy(update={"accurate": False, "accuracy_fault": fault})


def _by_repeats(
    question: Question,
    settled: Ruling,
    runs: Runs,
    sign: Callable[[Sample], str | None],
    describe: Callable[[Sample], str],
    show: Callable[[Sample], tuple[str | None, Fault | None]],
) -> Ruling:
    """`settled` is the ruling where nothing ever fails."""
    assert settled.mode
    base, head = [sign(old) for old, _ in runs], [sign(new) for _, new in runs]
    count, wants = len(runs), question.places(settled.mode)
    if not any(head):
        if not all(base):
            return settled
        old = runs[-1][0]
        fixed = replace(settled, verdict="improved", old=show(old)[0], reason=f"fixed; on the base: {describe(old)}")
        needed = 2 if question.last or old.status not in _ERRATIC else CRASHES_TO_BE_BROKEN
        sure = count >= needed or (question.last and old.status not in _ERRATIC)
        return fixed if sure else replace(fixed, verdict="pending", wants=wants)
    quarantine = question.quarantine(settled.mode, settled.metric)
    weighed = weigh(base, head, question.history(settled.mode), quarantined=quarantine is not None)
    old, new = runs[head.index(weighed.signature)]
    verdict, reason = weighed.verdict, describe(new)
    if quarantine and (verdict == "flaky" or (verdict == "pending" and question.last and not all(head))):
        verdict, reason = "unstable", f"{reason}; quarantined: {quarantine}"
    tally = f"{weighed.head} of {weighed.runs} runs on the head, {weighed.base} on the base"
    return replace(
        settled,
        verdict=verdict,
        reason=f"{reason} ({tally})",
        old=show(old)[0],
        new=show(new)[0],
        fault=show(new)[1],
        signature=weighed.signature,
        wants=wants if verdict == "pending" else frozenset(),
    )
