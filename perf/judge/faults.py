"""Drafts on what a cell does or does not do: run, hold its mode, give right outputs, stay in one graph."""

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
from drperf.perf.judge.workload import same_inputs
from drperf.perf.model.case import Metric, Mode
from drperf.perf.model.evidence import Fault, Sample

Runs = Sequence[tuple[Sample, Sample]]
# A base that crashes now and then must not pass for one that always does, or the head would never be timed.
CRASHES_TO_BE_BROKEN = 5
_ERRATIC = ("crash", "oom", "timeout")
_RENAMING = (
    "Trunk's config names the cases that judge a change. To rename or move a case's functions, keep the old names "
    "as aliases (`model = new_model`) in the change that edits the config, and delete them in the next"
)
_UNPROVED = {
    "specialized": "a dynamic size is pinned to a constant",
    "backed": "asked for unbacked, but compiled as backed",
    "partial": "only part of it is compiled as dynamic",
    "eager": "nothing is compiled",
}


def fault_findings(compared: CaseComparison, mode: Mode) -> Iterator[DraftFinding]:
    every = [(old, new) for _, old, new in sides(compared.rounds, (compared.base, mode), (compared.head, mode))]
    runs = [(old, new) for old, new in every if not (machine_fault(old) or machine_fault(new))]
    ran = [(old, new) for old, new in runs if old.status == new.status == "ok"]
    status = _status(compared, mode, runs)
    yield (status.verdict == "unchanged" and loop_error_finding(compared, mode, ran)) or status
    if ran:
        if any(new.shapes for _, new in ran):
            yield _shapes(compared, mode, ran)
        yield from _accuracy(compared, mode, ran)
        yield from filter(None, (breaks_finding(compared, mode, ran), recompiles_finding(compared, mode, ran)))
    elif wrong := _wrong_where_it_failed(compared, mode, runs):
        yield wrong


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


def _status(compared: CaseComparison, mode: Mode, runs: Runs) -> DraftFinding:
    if not runs:
        return DraftFinding(mode, "status", "pending", "it has not been measured", wants=compared.places(mode))
    old, new = runs[-1]
    settled = DraftFinding(mode, "status", "unchanged", "runs on both sides", len(runs), old.status, new.status)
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
    draft = _by_repeats(compared, settled, runs, signature.of_status, describe_status, lambda s: (s.status, s.fault))
    draft = _unless_untracked(_unless_lacking(compared, draft, runs), old)
    if draft.verdict == "real" and draft.fault and draft.fault.cause == "missing" and not compared.case.command:
        return replace(draft, reason=f"{draft.reason}. {_RENAMING}")
    if draft.verdict not in ("flaky", "unstable") or any(a.status == b.status == "ok" for a, b in runs):
        return draft
    if any(a.status == "ok" for a, _ in runs) and any(b.status == "ok" for _, b in runs):
        reason = f"{draft.reason}; the two sides have not yet run together"
        return replace(draft, verdict="pending", reason=reason, wants=compared.places(mode), apart=True)
    return replace(draft, apart=True)


def _unless_untracked(draft: DraftFinding, old: Sample) -> DraftFinding:
    """A file that is in no commit fixes nothing, and keeps the head from being compared."""
    if draft.verdict != "improved" or not (old.fault and old.fault.untracked):
        return draft
    reason = (
        f"the base lacks {old.fault.untracked}, which is untracked in your checkout, so nothing was compared. "
        "Commit it if it is part of the change, or ignore it in git so that both sides get it"
    )
    return replace(draft, verdict="no_result", reason=reason, fault=old.fault)


def _unless_lacking(compared: CaseComparison, draft: DraftFinding, runs: Runs) -> DraftFinding:
    """What is missing on both sides is the machine's fault, unless a commit of trunk was seen to bring the failure."""
    assert draft.mode
    lacks, history = draft.fault and draft.fault.lacks, compared.history(draft.mode)
    if draft.verdict != "broken_trunk" or not lacks or (history and draft.signature in history.broken_by_commit):
        return draft
    reason = f"a {lacks} is missing on both sides, so nothing was measured: it {draft.reason}"
    reason = f"{reason}. Give the runner that {lacks}, or skip the case"
    # They say what the trees were not given, such as ignored files that were left out.
    notes = tuple(dict.fromkeys(note for run in runs for sample in run for note in sample.notes))
    return replace(draft, verdict="no_result", reason=reason, notes=notes)


def _shapes(compared: CaseComparison, mode: Mode, ran: Runs) -> DraftFinding:
    old, new = ran[-1]
    settled = DraftFinding(mode, "shapes", "unchanged", f"verified as {mode}", len(ran), old.shapes, new.shapes)
    if all(before.shapes == "eager" != after.shapes for before, after in ran):
        return replace(settled, verdict="improved", reason="it is compiled now, and was not on the base")
    draft = _by_repeats(
        compared, settled, ran, signature.of_shapes, describe_shapes, lambda s: (s.shapes, s.shapes_fault)
    )
    guard = guard_finding(compared, ran) if mode == "backed" and draft.verdict not in ("real", "pending") else None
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
    settled = DraftFinding(mode, "accuracy", "unchanged", "outputs are right", len(ran), "right", "right")
    if note:
        settled = replace(settled, reason=f"outputs are right; {note}", fault=Fault(cause="accuracy", message=note))
    # From NaN to merely wrong is no new failure.
    worsened = any(signature.not_finite(new) for _, new in ran)
    sign = signature.of_accuracy if worsened else signature.of_wrong_output
    yield _by_repeats(compared, settled, ran, sign, describe_accuracy, _shown_accuracy)


def _shown_accuracy(sample: Sample) -> tuple[str, Fault | None]:
    return "wrong" if sample.accurate is False else "right", sample.accuracy_fault


def _wrong_where_it_failed(compared: CaseComparison, mode: Mode, runs: Runs) -> DraftFinding | None:
    """Wrong outputs in place of an error are a new failure, and a quieter one."""
    repaired = [(old, new) for old, new in runs if new.status == "ok" and not absent(old)]
    if not any(new.accurate is False for _, new in repaired):
        return None
    settled = DraftFinding(mode, "accuracy", "unchanged", "outputs are right", len(repaired))
    unchecked = [(Sample(tree=old.tree, mode=mode), new) for old, new in repaired]
    draft = _by_repeats(compared, settled, unchecked, signature.of_accuracy, describe_accuracy, _shown_accuracy)
    return replace(draft, old=repaired[0][0].status)


def _unchecked(compared: CaseComparison, mode: Mode, ran: Runs) -> DraftFinding:
    """A change must not pass by making its outputs impossible to check."""
    why = next((f": {note}" for note in ran[-1][1].notes if "check" in note), "")
    reason = f"outputs were checked on the base, and cannot be on the head{why}"
    draft = DraftFinding(mode, "accuracy", "no_result", reason, len(ran), "right", "unchecked", signature="unchecked")
    return draft if len(ran) > 1 else replace(draft, verdict="pending", wants=compared.places(mode))


def _unlike_base(sample: Sample, how: str) -> Sample:
    if sample.accurate is False:
        return sample
    fault = Fault(cause="accuracy", message=f"{how}, and `same_as_base` is set")
    return sample.model_copy(update={"accurate": False, "accuracy_fault": fault})


def _left_to_fix(sample: Sample) -> str | None:
    """Why a cell that got past one failure is still not verified."""
    if sample.shapes not in (None, "verified"):
        return describe_shapes(sample)
    return describe_accuracy(sample) if sample.accurate is False else None


def _is_the_bases(metric: Metric, runs: Runs, old: Sample, new: Sample) -> bool | None:
    """Where both sides fail in one round, whether the head's failure is an old one. None if only its words can tell."""
    if metric == "accuracy":
        return not far_worse([before for before, _ in runs], new) if old.errors and new.errors else None
    relation = obstacles.relation(old, new)
    if relation == "added":
        return False
    return True if relation in ("same", "progress") and old.shapes != "eager" != new.shapes else None


def _beside_the_base(metric: Metric, runs: Runs, old: Sample, new: Sample) -> str:
    """The end of a reason, where the base fails too."""
    if metric != "accuracy":
        differs = metric == "status" and signature.of_status(old) != signature.of_status(new)
        return obstacles.compared(old, new) or (f"; the base {describe_status(old)}" if differs else "")
    if not (old.errors and new.errors):
        return ""
    if worse := far_worse([before for before, _ in runs], new):
        return f"; {worse}"
    before, after = max(old.errors.values()), max(new.errors.values())
    return f"; progress: off by {percent(after)}, from {percent(before)}" if FAR_WORSE * after < before else ""


def _by_repeats(
    compared: CaseComparison,
    settled: DraftFinding,
    runs: Runs,
    sign: Callable[[Sample], str | None],
    describe: Callable[[Sample], str],
    show: Callable[[Sample], tuple[str | None, Fault | None]],
) -> DraftFinding:
    """`settled` is the draft where nothing ever fails."""
    assert settled.mode
    base, head = [sign(old) for old, _ in runs], [sign(new) for _, new in runs]
    count, wants = len(runs), compared.places(settled.mode)
    if not any(head):
        if not all(base):
            return settled
        old = runs[-1][0]
        left = next(filter(None, (_left_to_fix(new) for _, new in runs)), None)
        news = f"progress, but it is not verified: {left}" if left else "fixed"
        fixed = replace(settled, verdict="improved", old=show(old)[0], reason=f"{news}; on the base: {describe(old)}")
        needed = 2 if compared.last or old.status not in _ERRATIC else CRASHES_TO_BE_BROKEN
        sure = count >= needed or (compared.last and old.status not in _ERRATIC)
        return fixed if sure else replace(fixed, verdict="pending", wants=wants)
    both = [bool(before and after) for before, after in zip(base, head, strict=True)]
    for at, (old, new) in enumerate(runs):
        # The base's run counts as the head's very failure, or as none, wherever more than their words can tell.
        if both[at] and (is_old := _is_the_bases(settled.metric, runs, old, new)) is not None:
            base[at] = head[at] if is_old else None
    quarantine = compared.quarantine(settled.mode, settled.metric)
    by_policy = compared.policy_quarantine(settled.mode, settled.metric) is not None
    weighed = weigh(base, head, compared.history(settled.mode), quarantined=by_policy)
    shown = head.index(weighed.signature)
    old, new = runs[shown]
    verdict, reason = weighed.verdict, describe(new)
    if quarantine and (verdict == "flaky" or (by_policy and verdict == "pending" and compared.last and not all(head))):
        verdict, reason = "unstable", f"{reason}; quarantined: {quarantine}"
    tally = f"{weighed.head} of {weighed.runs} runs on the head, {weighed.base} on the base"
    return replace(
        settled,
        verdict=verdict,
        reason=f"{reason} ({tally})" + (_beside_the_base(settled.metric, runs, old, new) if both[shown] else ""),
        old=show(old)[0],
        new=show(new)[0],
        fault=show(new)[1],
        signature=weighed.signature,
        wants=wants if weighed.is_open and verdict != "unstable" else frozenset(),
    )
