"""What `drperf run` and `drperf compare` print."""

import shlex
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from rich.console import Console

from drperf.bot.report.costs import print_costs, print_device_time, print_versus
from drperf.bot.report.entries import ReportEntry, entries_of, tally, tally_of_stack, worth_listing
from drperf.bot.report.escape import one_line
from drperf.bot.report.figures import amount
from drperf.bot.report.gaps import gap_table, mean_gap
from drperf.bot.report.generation import print_generation
from drperf.bot.report.remarks import explained_cases, remarks_of
from drperf.bot.report.reproduce import reproduce
from drperf.bot.report.screen import Screen
from drperf.bot.report.sweeps import print_sweeps
from drperf.bot.report.templates import phrase
from drperf.bot.report.traffic import print_traffic
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.diagnosis import patch_name
from drperf.perf.model.evidence import OBSTACLE_CAUSES, Fault
from drperf.perf.model.findings import Cell, Explanation, Finding, Gap, Outcome, outcome_of
from drperf.perf.model.results import Results

_STYLES: dict[Outcome, str] = {"pass": "green", "blocked": "red", "no_result": "red", "pending": "yellow"}
_LOG_LINES = 12


def print_run(console: Console, results: Results, gaps: bool, out: Path | None = None) -> None:
    """Print one tree's cells and, with `gaps`, each model's gap between backed and unbacked."""
    screen = Screen(console)
    print_environment(screen, results)
    _print_cells(screen, results.cells)
    print_costs(screen, results.cells)
    print_generation(screen, results)
    print_sweeps(screen, results)
    print_traffic(screen, results.cells, results.trees[-1].tree)
    if gaps:
        _print_gaps(screen, results)
    print_versus(screen, results.versus)
    _print_failures(screen, [cell for cell in results.cells if _failed(cell)])
    listed = {cell.cell for cell in results.cells if _failed(cell)}
    news = [f for f in results.findings if f.verdict not in ("unchanged", "new")]
    rest = [f for f in news if f.cell not in listed or f.metric == "recompiles"]
    _print_entries(screen, entries_of(rest), results)
    if any(cell.fault and cell.fault.cause in OBSTACLE_CAUSES for cell in results.cells):
        screen.blank()
        screen.prose(phrase("try_explain"))
    print_files(screen, results, out)


def print_explain(console: Console, results: Results, out: Path | None) -> None:
    """Print one tree's cells, and for each case its obstacles with their fixes, and the causes of its gap."""
    screen = Screen(console)
    print_environment(screen, results)
    _print_cells(screen, results.cells)
    for name, remarks in explained_cases(results.diagnoses, results.gaps):
        screen.blank()
        screen.verbatim(f"--- {one_line(name)} ---", style="bold")
        screen.remarks(remarks, 2)
        for gap in results.gaps:
            if gap.case == name and gap.explanation:
                _print_explanation(screen, gap.explanation, 2)
    explained = {each.case for each in results.obstacles}
    failed = filter(_failed, results.cells)
    _print_failures(screen, [cell for cell in failed if not (cell.case in explained and _is_obstacle(cell, results))])
    _print_entries(
        screen, entries_of(f for f in results.findings if f.metric == "recompiles" or f.verdict == "no_result"), results
    )
    print_files(screen, results, out)


def print_compare(
    console: Console, results: Results, environment_changes: Sequence[str] = (), out: Path | None = None
) -> None:
    """Print the verdict, each pair's findings and gaps, and then the verdict again."""
    screen = Screen(console)
    pairs = results.comparison.pairs
    entries = entries_of(results.findings)
    counts = tally_of_stack(entries, len(pairs))
    verdict = f"{phrase('icon', results.outcome)} {phrase('headline', results.outcome, counts)}"
    screen.prose(verdict, style=f"bold {_STYLES[results.outcome]}")
    if len(pairs) == 1:
        screen.prose(phrase("compared", _tree(results, pairs[0].base), _tree(results, pairs[0].head)))
    print_environment(screen, results)
    for change in environment_changes:
        screen.prose(change, style="yellow")
    _print_entries(screen, [entry for entry in entries if entry.lead.pair is None], results)
    for index, pair in enumerate(pairs):
        if len(pairs) > 1:
            screen.blank()
            screen.prose(f"=== {phrase('commit', _tree(results, pair.head))} ===", style="bold")
        _print_entries(screen, [entry for entry in entries if entry.lead.pair == index], results)
        _print_gap_table(screen, results, pair)
        print_traffic(screen, results.cells, pair.head)
    if len(pairs) > 1:
        _print_stack(screen, results)
    print_versus(screen, results.versus)
    print_device_time(screen, results)
    print_files(screen, results, out)
    if entries:
        screen.blank()
        screen.prose(verdict, style=f"bold {_STYLES[results.outcome]}")


def _is_obstacle(cell: Cell, results: Results) -> bool:
    """Whether the cell's fault is of a kind that the listed obstacles cover."""
    is_listed = any((each.case, each.mode, each.kind) == (cell.case, cell.mode, "error") for each in results.obstacles)
    return is_listed or bool(cell.fault and cell.fault.cause in OBSTACLE_CAUSES)


def print_files(screen: Screen, results: Results, out: Path | None) -> None:
    packages = sorted({package for each in results.diagnoses if each.remedy for package in each.remedy.patches})
    has_files = out and any(out.glob("*/*/*/repro.py"))
    if has_files or packages:
        screen.blank()
        screen.prose(phrase("files_in", out) if has_files else "" if out else phrase("try_out"))
    if out and packages:
        screen.prose(phrase("to_apply"))
        for package in packages:
            screen.verbatim(phrase("apply_patch", shlex.quote(str(out / patch_name(package))), package), 2)
    for diagnosis in results.diagnoses:
        if diagnosis.remedy and diagnosis.remedy.config:
            screen.prose(phrase("to_configure", diagnosis.name))
            screen.verbatim(diagnosis.remedy.config, 2)


def print_environment(screen: Screen, results: Results) -> None:
    screen.prose(phrase("environment", results.environment, results.rounds_run), style="dim")
    if covered := phrase("looped", results.cells):
        screen.prose(covered, style="dim")


def _print_cells(screen: Screen, cells: Sequence[Cell]) -> None:
    if not cells:
        screen.prose(phrase("nothing_measured"), style="yellow")
        return
    screen.blank()
    rows = [
        (
            *(cell.case, cell.mode, "wrong" if cell.accurate is False else cell.status, cell.shapes or "–"),
            *(amount(cell.latency_ms, "ms"), amount(cell.speedup, "x"), amount(cell.compile_s, "s")),
            *(amount(cell.memory_mb, "MB"), amount(cell.graphs), amount(cell.graph_breaks)),
        )
        for cell in cells
    ]
    screen.table(_columns("cells"), rows, words=4, failed={at for at, cell in enumerate(cells) if _failed(cell)})
    for cell in cells:
        for note in cell.notes:
            screen.prose(f"{cell.case} {cell.mode}: {note}", style="dim")


def _print_gaps(screen: Screen, results: Results) -> None:
    gap_of = {gap.case: gap for gap in results.gaps}
    by_case: dict[str, dict[str, Cell]] = {}
    for each in results.cells:
        by_case.setdefault(each.case, {})[each.mode] = each
    for case, cells in by_case.items():
        screen.blank()
        screen.verbatim(f"--- {one_line(case)} ---", style="bold")
        for mode in ("backed", "unbacked"):
            cell = cells.get(mode)
            screen.prose(f"{mode}... {phrase('speedup', cell)}", 2, "red" if cell and _failed(cell) else "")
            if cell and cell.fault:
                _print_fault(screen, cell.fault, 4)
        gap = gap_of.get(case)
        screen.verbatim(phrase("diff", _as_speed(gap)) if gap else phrase("no_diff"), 2, "bold")
        if gap and gap.explanation:
            screen.remarks(remarks_of([gap.explanation]), 4)
            _print_explanation(screen, gap.explanation, 4)
    if results.gaps:
        screen.blank()
        screen.prose(phrase("ranking"), style="bold")
        ranked = sorted(results.gaps, key=lambda gap: (-gap.change, gap.case))
        rows = [(gap.case, *phrase("ranked", _as_speed(gap)).split("|")) for gap in ranked]
        screen.table(_columns("ranking"), rows, words=4)
        if len(ranked) > 1:
            screen.prose(phrase("mean_diff", 1 / (1 + mean_gap([gap.change for gap in ranked])) - 1, len(ranked)))


def _as_speed(gap: Gap) -> Gap:
    """Convert a latency gap to a change in speed, where negative means that unbacked is slower."""
    low, high = (1 / max(1 + end, 1e-9) - 1 for end in reversed(gap.interval))
    return gap.model_copy(update={"change": 1 / (1 + gap.change) - 1, "interval": (low, high)})


def _print_failures(screen: Screen, cells: Sequence[Cell]) -> None:
    by_line: dict[str, list[Cell]] = {}
    for cell in cells:
        by_line.setdefault(cell.fault.place or cell.fault.message if cell.fault else "", []).append(cell)
    if by_line:
        screen.blank()
        screen.prose(phrase("failures", len(cells)), style="bold red")
    for group in sorted(by_line.values(), key=len, reverse=True):
        fault = group[0].fault
        if fault and fault.place:
            screen.verbatim(one_line(fault.place), 2, "bold")
        if fault and fault.source:
            screen.verbatim(fault.source.strip(), 6, "cyan")
        for cell in group:
            screen.prose(f"{cell.case} {cell.mode}: {phrase('became', cell)}", 4)
            if cell.fault:
                _print_fault(screen, cell.fault.model_copy(update={"file": None, "source": None}), 6)
        if fault and fault.log and not fault.place:
            screen.verbatim("\n".join(fault.log.splitlines()[-_LOG_LINES:]), 6, "dim")


def _print_entries(screen: Screen, entries: Sequence[ReportEntry], results: Results) -> None:
    for verdict, found in groupby(worth_listing(entries), key=lambda entry: entry.lead.verdict):
        group = list(found)
        screen.blank()
        heading = f"{phrase('heading', verdict, len(group))} ({len(group)}): {phrase('meaning', verdict)}"
        screen.prose(heading, style="bold red" if group[0].blocks else "bold")
        for entry in group:
            if verdict == "unchanged":
                screen.prose(f"{_subject(entry.lead)}: {phrase('brief', entry)}", 2)
            elif not entry.lead.case:
                screen.prose(entry.lead.reason, 2)
            elif verdict in ("pending", "new", "removed", "skipped"):
                screen.prose(f"{_subject(entry.lead)}: {phrase('aside', entry.lead)}", 2)
            else:
                print_entry(screen, entry, results.comparison)


def print_entry(screen: Screen, entry: ReportEntry, comparison: Comparison) -> None:
    lead = entry.lead
    origin = phrase("origin", lead.from_pr, _tree(comparison, lead.from_tree)) if lead.from_tree else ""
    screen.prose(_subject(lead) + (f", {origin}" if origin else ""), 2, "bold")
    for finding in entry.findings:
        if finding is lead or finding.reason != lead.reason:
            screen.prose(f"{phrase('values', finding)}: {phrase('evidence', finding)}", 4)
    screen.remarks(entry.remarks, 4)
    for note in entry.notes:
        screen.prose(phrase("note", note), 4, "yellow")
    for fault in entry.unexplained_faults:
        _print_fault(screen, fault, 4, said=lead.reason)
        if fault.log and entry.blocks and lead.metric == "status" and not fault.place:
            screen.verbatim("\n".join(fault.log.splitlines()[-_LOG_LINES:]), 6, "dim")
    if entry.explanation:
        _print_explanation(screen, entry.explanation, 4)
    if command := reproduce(entry, comparison):
        screen.verbatim(phrase("reproduce", command), 4, "cyan")


def _print_fault(screen: Screen, fault: Fault, indent: int, said: str = "") -> None:
    if fault.worded not in said:
        screen.prose(fault.worded, indent)
    if fault.expression:
        screen.verbatim(phrase("expression", fault.condition or fault.expression), indent)
    if fault.place:
        screen.verbatim(phrase("place", fault.place), indent)
    if fault.source:
        screen.verbatim(fault.source.strip(), indent + 2, "cyan")


def _print_explanation(screen: Screen, explanation: Explanation, indent: int) -> None:
    if explanation.identical:
        screen.prose(phrase("identical"), indent)
    for line in (*explanation.changes, *(() if explanation.moved else explanation.operators)):
        screen.prose(line, indent, "dim")
    if explanation.diff:
        screen.prose(phrase("folded_diff"), indent, "dim")


def _print_gap_table(screen: Screen, results: Results, pair: Pair) -> None:
    table = gap_table(results.cells, results.gaps, pair.base, pair.head)
    if not table.rows:
        return
    screen.blank()
    screen.prose(phrase("gaps"), style="bold")
    rows = [(row.case, phrase("side", row.before), phrase("side", row.after)) for row in table.rows]
    if table.mean and len(rows) > 1:
        mean = table.mean
        rows.append((phrase("mean", mean.cases), phrase("size", mean.before), phrase("size", mean.after)))
    screen.table(_columns("gaps"), rows, words=3)


def _print_stack(screen: Screen, results: Results) -> None:
    rows, failed = [], set()
    for index, pair in enumerate(results.comparison.pairs):
        findings = [finding for finding in results.findings if finding.pair == index]
        outcome = outcome_of(findings)
        counts = tally(entries_of(findings))
        title = phrase("commit", _tree(results, pair.head))
        rows.append((title, phrase("outcome", outcome), str(counts.real), str(counts.inherited)))
        if outcome != "pass":
            failed.add(index)
    screen.blank()
    screen.prose(phrase("stack"), style="bold")
    screen.table(_columns("stack"), rows, words=2, failed=failed)


def _failed(cell: Cell) -> bool:
    unproved = cell.shapes not in (None, "verified")
    return cell.status not in ("ok", "skipped") or unproved or cell.accurate is False


def _subject(finding: Finding) -> str:
    return f"{finding.case} {finding.mode or ''}".strip()


def _tree(within: Results | Comparison, tree: str) -> Tree:
    return next((known for known in within.trees if known.tree == tree), Tree(tree=tree, commit=tree))


def _columns(table: str) -> list[str]:
    return phrase("columns", table).split("|")
