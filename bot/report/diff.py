"""Prints the result of `drperf diff`."""

from collections import Counter

from rich.console import Console

from drperf.bot.report.escape import one_line
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import render
from drperf.perf.diff.result import Diff, FileFinding
from drperf.perf.model.findings import Verdict

_ORDER: tuple[Verdict, ...] = (
    *("real", "no_result", "flaky", "broken_trunk", "unstable"),
    *("improved", "new", "removed", "skipped", "unchanged"),
)


def print_diff(console: Console, diff: Diff) -> None:
    """Prints the headline, the findings grouped by verdict, the notes, and the headline again."""
    screen = Screen(console)
    style = "bold green" if diff.outcome == "pass" else "bold red"
    listed = _findings_to_list(diff)
    headline = _line(
        "headline", diff=diff, counts=Counter(verdict for _, verdict in {(f.cell, f.verdict) for f in listed})
    )
    screen.prose(headline, style=style)
    for file in diff.trees:
        screen.prose(_line("file", file=file), style="dim")
    for verdict in _ORDER:
        if group := sorted((f for f in listed if f.verdict == verdict), key=lambda f: -abs(f.change or 0)):
            screen.blank()
            heading = _line("heading", verdict=verdict, count=len({finding.cell for finding in group}))
            screen.prose(heading, style="bold red" if group[0].blocks else "bold")
            for finding in group:
                screen.prose(_line("finding", finding=finding), 2)
    screen.blank()
    for note in filter(str.strip, render("diff/notes.txt", diff=diff).splitlines()):
        screen.prose(note, style="dim")
    screen.prose(headline, style=style)


def _findings_to_list(diff: Diff) -> list[FileFinding]:
    """Return all findings except `unchanged` ones, plus one per remaining benchmark (preferably latency)."""
    notable = [finding for finding in diff.findings if finding.verdict != "unchanged"]
    listed = {finding.cell for finding in notable}
    others: dict[str, FileFinding] = {}
    for finding in sorted(diff.findings, key=lambda f: (f.metric != "latency", f.change is None, f.metric == "status")):
        if finding.cell not in listed:
            others.setdefault(finding.cell, finding)
    return [*notable, *others.values()]


def _line(name: str, **values: object) -> str:
    return one_line(render(f"diff/{name}.txt", **values))
