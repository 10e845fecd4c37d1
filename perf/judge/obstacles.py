"""Compares the base's and the head's obstacles: faults that prevent compiling in a mode."""

from typing import Literal

from drperf.perf.judge import signature
from drperf.perf.judge.source import code_of
from drperf.perf.model.evidence import Fault, Sample
from drperf.perf.model.reasons import Reason

# `added`: the head fails at a line that it added, and still has the base's obstacle.
Relation = Literal["same", "progress", "added", "other"]


def relation(old: Sample, new: Sample) -> Relation | None:
    """Classify the head's obstacle relative to the base's. None unless both have one."""
    before, after = old.obstacle, new.obstacle
    if before is None or after is None:
        return None
    alike = (before.cause, signature.of_fault(before)) == (after.cause, signature.of_fault(after))
    further = (after.reached or 0) - before.reached if before.reached is not None and after.reached is not None else 0
    if alike and before.expression and before.reached is not None and before.reached == after.reached:
        return "same"
    if code_of(before.source or "") == code_of(after.source or "") and (alike or before.source):
        return "same" if before.cause == after.cause else "progress" if further > 0 else "other"
    is_gone, is_new = before.source in new.lines_absent, after.source in old.lines_absent
    if is_gone and is_new:  # the line was rewritten
        return "same" if alike else "other"
    if is_gone or (further > 0 and not is_new):
        return "progress"
    return "added" if is_new and further <= 0 else "other"


def contrasted(reason: Reason, old: Sample, new: Sample) -> Reason | None:
    """Return the reason with the base's obstacle named, or None if both sides have the same one."""
    found, before = relation(old, new), old.obstacle
    if before is None or found in (None, "same"):
        return None
    return reason.then("next_obstacle" if found == "progress" else "other_obstacle", obstacle=_named(before))


def _named(fault: Fault) -> str:
    return (fault.condition or fault.expression or fault.message[:120]) + (f" at {fault.place}" if fault.place else "")
