"""Proves from trunk's records that a change touches nothing that a cell uses. This takes no runner."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from drperf.bot.clock import DAY
from drperf.bot.tasks.context import TaskContext
from drperf.perf.git import GitError
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.sameness import Difference, Sameness
from drperf.perf.sameness.touches import Changes, why_never_proved, why_unseen

# A runner can change between trunk's runs, and with it the code that a cell uses.
RECORD_DAYS = 14


def proofs_without_a_run(
    context: TaskContext, runner: str, cases: Sequence[Case], pairs: Iterable[tuple[str, str]]
) -> tuple[Sameness, ...]:
    """Return the cells that each (base, head) leaves alone. Every answer is stored, so git is asked only once."""
    store, changes, found = context.store, Changes(context.mirror.git), list[Sameness]()
    provable = [case for case in cases if not (case.always_time or why_never_proved(case))]
    keys = {case.key for case in provable}
    for base, head in dict.fromkeys(pairs):
        known = store.proofs.get(runner, base, head)
        answered = {(proof.case, proof.mode) for proof in known}
        cells = ((case, mode) for case in provable for mode in case.running_modes if (case.key, mode) not in answered)
        if base != head and (
            new := list(filter(None, (_answer(context, changes, runner, *c, base, head) for c in cells)))
        ):
            store.proofs.put(runner, base, head, known := [*known, *new], context.clock.now())
        found += (proof for proof in known if proof.case in keys and not proof.difference)
    return tuple(found)


def _answer(
    context: TaskContext, changes: Changes, runner: str, case: Case, mode: Mode, base: str, head: str
) -> Sameness | None:
    """Return None where no record holds for the base, since trunk's next run may bring one."""
    records = context.store.records.of_cell(runner, case.key, mode, context.clock.now() - RECORD_DAYS * DAY)
    for record in (each for each in records if each.packages == records[0].packages):
        with suppress(GitError):  # a force-push has taken its tree away, or a file cannot be fetched now
            if changes.leaves_alone(record, case.environment, base):
                is_touched = any(changes.touches(record.dependencies, case.environment, base, head))
                difference = why_unseen(record) or (Difference(code="untraced") if is_touched else None)
                return Sameness.by(record, case.key, base, head, difference=difference)
    return None
