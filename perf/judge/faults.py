"""Judges failures: run status, dynamic shapes, accuracy, graph breaks and recompiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from drperf.perf.judge import obstacles, signature
from drperf.perf.judge.breaks import breaks_finding
from drperf.perf.judge.case_comparison import CaseComparison
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.judge.guards import guard_finding
from drperf.perf.judge.outputs import FAR_WORSE, far_worse, moved, percent
from drperf.perf.judge.plain_loop import loop_error_finding, recompiles_finding
from drperf.perf.judge.repeats import weigh
from drperf.perf.judge.series import sides
from drperf.perf.judge.traffic import traffic_finding
from drperf.perf.judge.workload import same_inputs
from drperf.perf.model.case import Mode
from drperf.perf.model.evidence import Fault, Sample
from drperf.perf.model.metrics import Metric
from drperf.perf.model.reasons import Reason

Runs = Sequence[tuple[Sample, Sample]]
# Crashes needed to call the base broken. With fewer, a flaky base could keep the head from being timed.
CRASHES_TO_BE_BROKEN = 5
_ERRATIC = ("crash", "oom", "timeout")
COMMAND_FAILED = Fault(cause="run", message="the whole command failed")


def fault_findings(compared: CaseComparison, mode: Mode) -> Iterator[DraftFinding]:
    every = [(old, new) for _, old, new in sides(compared.rounds, (compared.base, mode), (compared.head, mode))]
    runs = [(old, new) for old, new in every if not (machine_fault(old) or machine_fault(new))]
    ran = [(old, new) for old, new in runs if old.status == new.status == "ok"]
    status = _status(compared, mode, runs)
    wrong = None if ran else _wrong_where_it_failed(compared, mode, runs)
    if wrong and status.verdict == "improved":
        status = replace(status, verdict="unchanged")  # an error that became wrong outputs is no progress
    if status.verdict == "unchanged":
        status = _failed_check(compared, mode, ran) or loop_error_finding(compared, mode, ran) or status
    yield status
    if ran:
        if any(new.shapes for _, new in ran):
            yield _shapes(compared, mode, ran)
        yield from _accuracy(compared, mode, ran)
        yield from filter(None, [breaks_finding(compared, mode, ran)])
        recompiles = [*filter(None, (traffic_finding(compared, mode, ran), recompiles_finding(compared, mode, ran)))]
        yield from [each for each in recompiles if each.verdict != "unchanged"] or recompiles[:1]
    elif wrong:
        yield wrong


def machine_fault(sample: Sample) -> Fault | None:
    return sample.fault if sample.fault and sample.fault.cause == "infrastructure" else None


def absent(sample: Sample) -> bool:
    return sample.status == "skipped" or (sample.fault is not None and sample.fault.cause == "missing")


def describe_status(sample: Sample) -> Reason:
    fault = sample.fault
    status = "missing" if fault and fault.cause == "missing" else "error" if sample.status == "ok" else sample.status
    reason = Reason(f"status_{status}")
    code = "command_failed" if fault is COMMAND_FAILED else "with_message"
    return reason.then(code, message=fault.worded) if fault else reason


def describe_shapes(sample: Sample) -> Reason:
    is_data_dependent = sample.shapes_fault and sample.shapes_fault.cause == "data_dependent"
    return Reason("shapes_data_dependent" if is_data_dependent else f"shapes_{sample.shapes}")


def describe_accuracy(sample: Sample) -> Reason:
    fault = sample.accuracy_fault
    return Reason("wrong").then("with_message", message=fault.message) if fault else Reason("wrong")


def _status(compared: CaseComparison, mode: Mode, runs: Runs) -> DraftFinding:
    if not runs:
        return DraftFinding(mode, "status", "pending", Reason("unmeasured"), wants=compared.places(mode))
    old, new = runs[-1]
    settled = DraftFinding(mode, "status", "unchanged", Reason("runs_on_both"), len(runs), old.status, new.status)
    if all(absent(before) for before, _ in runs):
        if not absent(new):
            failing = Reason("not_on_base_and_fails", status=describe_status(new))
            reason = Reason("not_on_base") if new.status == "ok" else failing
            return replace(settled, verdict="new", reason=reason, fault=new.fault)
        is_skipped = new.status == "skipped"
        reason = Reason("skips_itself", status=describe_status(new)) if is_skipped else Reason("on_neither_tree")
        return replace(settled, verdict="skipped", reason=reason, fault=new.fault)
    if len(runs) > 1 and all(before.status != "ok" and absent(after) for before, after in runs):
        return replace(settled, verdict="skipped", reason=Reason("failed_and_is_absent", status=describe_status(new)))
    draft = _by_repeats(compared, settled, runs, signature.of_status, describe_status, lambda s: (s.status, s.fault))
    draft = _unless_untracked(_unless_lacking(compared, draft, runs), old)
    if draft.verdict == "real" and draft.fault and draft.fault.cause == "missing" and not compared.case.command:
        return draft.because("renamed")
    if draft.verdict not in ("flaky", "unstable") or any(a.status == b.status == "ok" for a, b in runs):
        return draft
    if any(a.status == "ok" for a, _ in runs) and any(b.status == "ok" for _, b in runs):
        reason = draft.reason.then("not_together")
        return replace(draft, verdict="pending", reason=reason, wants=compared.places(mode), apart=True)
    return replace(draft, apart=True)


def _failed_check(compared: CaseComparison, mode: Mode, ran: Runs) -> DraftFinding | None:
    """Return a finding if the head fails in eager at a size of the case's `check` where the base runs."""
    lost = [
        next((each for each in new.failed_checks.items() if each[0] not in old.failed_checks), None) for old, new in ran
    ]
    if not (first := next(filter(None, lost), None)):
        return None
    sizes, fault = first
    head = [each and f"at {each[0]}: {signature.of_fault(each[1])}" for each in lost]
    weighed = weigh([None] * len(ran), head, None, quarantined=compared.policy_quarantine(mode, "status") is not None)
    reason = Reason("failed_check", sizes=sizes, message=fault.message)
    found = DraftFinding(mode, "status", weighed.verdict, reason, len(ran), "ok", "error", fault=fault)
    wants = compared.places(mode) if weighed.is_open else frozenset()
    return replace(found, signature=weighed.signature, wants=wants)


def _unless_untracked(draft: DraftFinding, old: Sample) -> DraftFinding:
    """Turn `improved` into `no_result` if the base failed only for lack of an uncommitted file."""
    if draft.verdict != "improved" or not (old.fault and old.fault.untracked):
        return draft
    reason = Reason("untracked", path=old.fault.untracked)
    return replace(draft, verdict="no_result", reason=reason, fault=old.fault)


def _unless_lacking(compared: CaseComparison, draft: DraftFinding, runs: Runs) -> DraftFinding:
    """Turn `broken_trunk` into `no_result` if the machine lacks something, unless a trunk commit caused it."""
    assert draft.mode
    lacks, history = draft.fault and draft.fault.lacks, compared.history(draft.mode)
    if draft.verdict != "broken_trunk" or not lacks or (history and draft.signature in history.broken_by_commit):
        return draft
    reason = draft.reason.then("lacking", lacks=lacks)
    # The notes list what the trees were not given, such as git-ignored files.
    notes = tuple(dict.fromkeys(note for run in runs for sample in run for note in sample.notes))
    return replace(draft, verdict="no_result", reason=reason, notes=notes)


def _shapes(compared: CaseComparison, mode: Mode, ran: Runs) -> DraftFinding:
    old, new = ran[-1]
    settled = DraftFinding(mode, "shapes", "unchanged", Reason("verified", mode=mode), len(ran), old.shapes, new.shapes)
    if all(before.shapes == "eager" != after.shapes for before, after in ran):
        return replace(settled, verdict="improved", reason=Reason("now_compiled"))
    draft = _by_repeats(
        compared, settled, ran, signature.of_shapes, describe_shapes, lambda s: (s.shapes, s.shapes_fault)
    )
    has_guards = mode in ("backed", "size_oblivious")
    guard = guard_finding(compared, mode, ran) if has_guards and draft.verdict not in ("real", "pending") else None
    return guard or draft


def _accuracy(compared: CaseComparison, mode: Mode, ran: Runs) -> Iterator[DraftFinding]:
    changes = [moved(old.outputs, new.outputs) if same_inputs(old, new) else None for old, new in ran]
    if compared.case.accuracy.same_as_base:
        ran = [(old, _unlike_base(new, how) if how else new) for (old, new), how in zip(ran, changes, strict=True)]
    if all(new.accurate is None for _, new in ran):
        if all(old.accurate for old, _ in ran):
            yield _unchecked(compared, mode, ran)
        return
    note = changes[0] if all(changes) else None
    settled = DraftFinding(mode, "accuracy", "unchanged", Reason("right"), len(ran), "right", "right")
    if note:
        settled = replace(
            settled, reason=Reason("right_but_moved", how=note), fault=Fault(cause="accuracy", message=str(note))
        )
    # From NaN to merely wrong is no new failure.
    worsened = any(signature.not_finite(new) for _, new in ran)
    sign = signature.of_accuracy if worsened else signature.of_wrong_output
    yield _by_repeats(compared, settled, ran, sign, describe_accuracy, _shown_accuracy)


def _shown_accuracy(sample: Sample) -> tuple[str, Fault | None]:
    return "wrong" if sample.accurate is False else "right", sample.accuracy_fault


def _wrong_where_it_failed(compared: CaseComparison, mode: Mode, runs: Runs) -> DraftFinding | None:
    """Judge accuracy where the base fails to run: wrong outputs in place of an error are a new failure."""
    repaired = [(old, new) for old, new in runs if new.status == "ok" and not absent(old)]
    if not any(new.accurate is False for _, new in repaired):
        return None
    settled = DraftFinding(mode, "accuracy", "unchanged", Reason("right"), len(repaired))
    unchecked = [(Sample(tree=old.tree, mode=mode), new) for old, new in repaired]
    draft = _by_repeats(compared, settled, unchecked, signature.of_accuracy, describe_accuracy, _shown_accuracy)
    return replace(draft, old=repaired[0][0].status)


def _unchecked(compared: CaseComparison, mode: Mode, ran: Runs) -> DraftFinding:
    """Report outputs that could be checked on the base but not on the head, which must not pass."""
    why = ran[-1][1].unchecked
    reason = Reason("unchecked").then("with_message", message=why) if why else Reason("unchecked")
    draft = DraftFinding(mode, "accuracy", "no_result", reason, len(ran), "right", "unchecked", signature="unchecked")
    return draft if len(ran) > 1 else replace(draft, verdict="pending", wants=compared.places(mode))


def _unlike_base(sample: Sample, how: Reason) -> Sample:
    if sample.accurate is False:
        return sample
    fault = Fault(cause="accuracy", message=str(Reason("same_as_base", how=how)))
    return sample.model_copy(update={"accurate": False, "accuracy_fault": fault})


def _left_to_fix(sample: Sample) -> Reason | None:
    """Return the shape or accuracy problem that remains after another failure was fixed, if any."""
    if sample.shapes not in (None, "verified"):
        return describe_shapes(sample)
    return describe_accuracy(sample) if sample.accurate is False else None


def _exists_on_base(metric: Metric, runs: Runs, old: Sample, new: Sample) -> bool | None:
    """Whether the head's failure already exists on the base. None if only the signatures can decide."""
    if metric == "accuracy":
        return not far_worse([before for before, _ in runs], new) if old.errors and new.errors else None
    relation = obstacles.relation(old, new)
    if relation == "added":
        return False
    return True if relation in ("same", "progress") and old.shapes != "eager" != new.shapes else None


def _with_base_failure(reason: Reason, metric: Metric, runs: Runs, old: Sample, new: Sample) -> Reason:
    """Add to a reason how the base's failure differs from the head's, if it does."""
    if metric != "accuracy":
        differs = metric == "status" and signature.of_status(old) != signature.of_status(new)
        otherwise = reason.then("base_status", status=describe_status(old)) if differs else reason
        return obstacles.contrasted(reason, old, new) or otherwise
    if not (old.errors and new.errors):
        return reason
    if worse := far_worse([before for before, _ in runs], new):
        return reason.then("far_worse", how=worse)
    before, after = max(old.errors.values()), max(new.errors.values())
    is_progress = FAR_WORSE * after < before
    return reason.then("less_wrong", after=percent(after), before=percent(before)) if is_progress else reason


def _by_repeats(
    compared: CaseComparison,
    settled: DraftFinding,
    runs: Runs,
    sign: Callable[[Sample], str | None],
    describe: Callable[[Sample], Reason],
    show: Callable[[Sample], tuple[str | None, Fault | None]],
) -> DraftFinding:
    """Judge a failure by how often each side has it. `settled` is the finding if neither ever does."""
    assert settled.mode
    base, head = [sign(old) for old, _ in runs], [sign(new) for _, new in runs]
    count, wants = len(runs), compared.places(settled.mode)
    if not any(head):
        if not all(base):
            return settled
        old = runs[-1][0]
        left = next(filter(None, (_left_to_fix(new) for _, new in runs)), None)
        news = Reason("progress", left=left, before=describe(old)) if left else Reason("fixed", before=describe(old))
        fixed = replace(settled, verdict="improved", old=show(old)[0], reason=news)
        needed = 2 if compared.last or old.status not in _ERRATIC else CRASHES_TO_BE_BROKEN
        sure = count >= needed or (compared.last and old.status not in _ERRATIC)
        return fixed if sure else replace(fixed, verdict="pending", wants=wants)
    both = [bool(before and after) for before, after in zip(base, head, strict=True)]
    for at, (old, new) in enumerate(runs):
        # Where there is better evidence than the message, count the base's failure as the same one or as a pass.
        if both[at] and (is_old := _exists_on_base(settled.metric, runs, old, new)) is not None:
            base[at] = head[at] if is_old else None
    quarantine = compared.quarantine(settled.mode, settled.metric)
    by_policy = compared.policy_quarantine(settled.mode, settled.metric) is not None
    weighed = weigh(base, head, compared.history(settled.mode), quarantined=by_policy)
    shown = head.index(weighed.signature)
    old, new = runs[shown]
    verdict, reason = weighed.verdict, describe(new)
    if quarantine and (verdict == "flaky" or (by_policy and verdict == "pending" and compared.last and not all(head))):
        verdict, reason = "unstable", reason.then("quarantined", why=quarantine)
    reason = reason.then("tally", head=weighed.head, runs=weighed.runs, base=weighed.base)
    return replace(
        settled,
        verdict=verdict,
        reason=_with_base_failure(reason, settled.metric, runs, old, new) if both[shown] else reason,
        old=show(old)[0],
        new=show(new)[0],
        fault=show(new)[1],
        signature=weighed.signature,
        wants=wants if weighed.is_open and verdict != "unstable" else frozenset(),
    )
