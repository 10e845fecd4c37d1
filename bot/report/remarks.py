"""Turns explanations into remarks as in a code review: the cause, the user's line, and what to do next.

The terminal, Markdown and HTML all show these. Their text is plain, and whoever shows it escapes it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from drperf.bot.report.templates import phrase
from drperf.perf.model.diagnosis import Diagnosis, Obstacle, Remedy
from drperf.perf.model.findings import Explanation, Gap, Moved


@dataclass(frozen=True)
class Remark:
    cause: str
    place: str | None = None
    source: str | None = None
    notes: tuple[str, ...] = ()
    patch: str | None = None
    config: str | None = None
    is_good_news: bool = False


def remarks_of(explanations: Iterable[Explanation | None]) -> list[Remark]:
    """The remarks on one cell's findings, each once. What a diagnosis found comes before its effects."""
    known = [each for each in explanations if each]
    found = [remark for each in known if each.diagnosis for remark in diagnosis_remarks(each.diagnosis)]
    found += map(_moved, next((each.moved for each in known if each.moved), ()))
    return list(dict.fromkeys(found))


def diagnosis_remarks(diagnosis: Diagnosis) -> Iterator[Remark]:
    fixes = [each.fix for each in diagnosis.obstacles]
    for index, obstacle in enumerate(diagnosis.obstacles):
        yield _obstacle(obstacle, diagnosis.remedy, is_fix_shown=bool(obstacle.fix) and obstacle.fix in fixes[:index])
    if diagnosis.remedy:
        yield from _remedy(diagnosis.remedy)
    for decision in diagnosis.decisions:
        notes = _said(
            phrase("callers", decision.callers), phrase("asked", decision.asked_at, None), phrase("flipped", decision)
        )
        yield Remark(phrase("decision", decision), decision.place, decision.source, notes)
    for function in diagnosis.functions:
        yield Remark(phrase("function_grew", function), function.file and f"{function.file}:{function.line}")
    if fault := diagnosis.fault:
        yield Remark(phrase("not_diagnosed", fault), fault.place, fault.source)
    if diagnosis.is_cut_short:
        yield Remark(phrase("cut_short"))


def explained_cases(diagnoses: Iterable[Diagnosis], gaps: Sequence[Gap]) -> list[tuple[str, list[Remark]]]:
    """The remarks for someone who asked about cases, by case. They also say where nothing was found."""
    found = []
    for diagnosis in diagnoses:
        gap = next((each for each in gaps if (each.tree, each.case) == (diagnosis.tree, diagnosis.name)), None)
        leads = [Remark(text) for text in _said(phrase("explained", diagnosis), phrase("gap_found", gap))]
        moved = remarks_of([gap.explanation if gap else None])
        found.append((diagnosis.name, [*leads, *diagnosis_remarks(diagnosis), *moved]))
    return found


def _obstacle(obstacle: Obstacle, remedy: Remedy | None, is_fix_shown: bool) -> Remark:
    fix = None if is_fix_shown else obstacle.fix
    notes = _said(
        phrase("callers", obstacle.callers),
        phrase("cause_in_torch", obstacle)
        if obstacle.kind == "error"
        else phrase("asked", obstacle.asked_at, obstacle.operator),
        phrase("same_fix" if is_fix_shown else "fix", obstacle),
    )
    # A verified fix is shown once, in the remedy. That holds no bound that only another mode needs.
    is_apart = fix and not (fix.verified and remedy and (fix.kind != "bound" or obstacle.mode == remedy.mode))
    patch, config = (fix.patch, fix.config) if fix and is_apart else (None, None)
    return Remark(phrase("obstacle", obstacle), obstacle.place, obstacle.source, notes, patch, config)


def _remedy(remedy: Remedy) -> Iterator[Remark]:
    notes = _said(
        phrase("sizes_checked", remedy.sizes_checked, remedy.in_training),
        *(phrase("fix_cost", each) for each in remedy.costs[:4]),
    )
    yield Remark(phrase("remedy", remedy), None, None, notes, remedy.patches.get(""), remedy.config, True)
    for package, patch in list(remedy.patches.items())[:10]:
        if package:
            yield Remark(phrase("package_patch", package), patch=patch, is_good_news=True)


def _moved(moved: Moved) -> Remark:
    first = next(iter(moved.lines), None)
    notes = _said(phrase("fused_with", moved.lines[1:]))
    return Remark(phrase("moved", moved), first.place if first else None, first.source if first else None, notes)


def _said(*texts: str) -> tuple[str, ...]:
    return tuple(filter(None, texts))
