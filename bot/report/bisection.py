"""Groups what a bisection found by commit, and shows it in a comment or on a terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from drperf.bot.report.entries import ReportEntry, entries_of
from drperf.bot.report.escape import one_line
from drperf.bot.report.markdown import COMMENT_BYTES
from drperf.bot.report.reproduce import reproduce
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import phrase, render
from drperf.bot.report.terminal import print_entry, print_environment, print_files
from drperf.perf.model.bisection import Culprit, Hunk
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.results import Results


@dataclass(frozen=True)
class HunkGroup:
    """The hunks that are guilty of the same findings, or with none, `why_none`."""

    hunks: tuple[Hunk, ...]
    why_none: str | None
    culprits: Sequence[Culprit]


@dataclass(frozen=True)
class GuiltyCommit:
    """All the culprits of one commit."""

    culprits: Sequence[Culprit]
    comparison: Comparison
    """Its parent and it, with the cases of the bisection."""

    @property
    def tree(self) -> Tree:
        return self.comparison.trees[-1]

    @property
    def entries(self) -> list[ReportEntry]:
        return entries_of(each.finding for each in self.culprits)

    @property
    def hunk_groups(self) -> list[HunkGroup]:
        groups: dict[tuple[tuple[Hunk, ...], str | None], list[Culprit]] = {}
        for each in self.culprits:
            groups.setdefault((each.hunks, each.why_no_hunks), []).append(each)
        return [HunkGroup(*key, own) for key, own in groups.items() if any(key)]

    def command(self, entry: ReportEntry) -> str | None:
        return reproduce(entry, self.comparison)


def guilty_commits(culprits: Iterable[Culprit], comparison: Comparison) -> list[GuiltyCommit]:
    groups: dict[tuple[Tree, Tree], list[Culprit]] = {}
    for each in culprits:
        parent = Tree(tree=each.finding.base_tree or "", commit=each.parent)
        groups.setdefault((parent, Tree(tree=each.finding.head_tree, commit=each.commit, title=each.title)), []).append(
            each
        )
    return [GuiltyCommit(own, comparison.model_copy(update={"trees": trees})) for trees, own in groups.items()]


def render_bisection(template: str, /, **values: object) -> str:
    """Render a comment about a bisection, with shorter lists where it would be too long for GitHub."""
    texts = (render(template, most=most, **values).strip() for most in (8, 3, 1))
    return next((text for text in texts if len(text.encode()) <= COMMENT_BYTES), phrase("too_long_to_show"))


def print_bisect(console: Console, results: Results, out: Path | None) -> None:
    """Print the verdict, each culprit with its hunks, what is left undecided, and then the verdict again."""
    screen, guilty = Screen(console), guilty_commits(results.culprits, results.comparison)
    verdict, style = phrase("bisected", results, guilty), "bold green" if results.outcome == "pass" else "bold red"
    screen.prose(verdict, style=style)
    screen.prose(phrase("bisected_range", results.trees[0], results.trees[-1], results.commits))
    print_environment(screen, results)
    for commit in guilty:
        screen.blank()
        screen.prose(phrase("culprit", commit.tree), style="bold red")
        _print_hunks(screen, commit)
        for entry in commit.entries:
            print_entry(screen, entry, commit.comparison)
    for heading, ranges in (("drifts", results.drifts), ("undecided", results.undecided)):
        if ranges:
            screen.blank()
            screen.prose(phrase(heading, len(ranges)), style="bold red")
        for each in ranges:
            screen.prose(phrase("commit_range", each), 2)
    if results.outcome == "pass":
        for entry in entries_of(results.findings):
            if entry.lead.verdict != "unchanged" or entry.timing or entry.lead.evidence == "same_program":
                screen.prose(phrase("at_the_ends", entry), 2)
    print_files(screen, results, out)
    if results.outcome != "pass":
        screen.blank()
        screen.prose(verdict, style=style)


def print_guilty_hunks(console: Console, results: Results) -> None:
    screen = Screen(console)
    for commit in guilty_commits(results.culprits, results.comparison):
        screen.blank()
        screen.prose(phrase("hunks_of", commit.tree), style="bold red")
        _print_hunks(screen, commit)


def _print_hunks(screen: Screen, commit: GuiltyCommit) -> None:
    for group in commit.hunk_groups:
        screen.prose(phrase("hunk_group", group, len(commit.hunk_groups) > 1), 2)
        for hunk in group.hunks:
            screen.verbatim(f"{one_line(hunk.file)}:{hunk.line}", 4, "cyan")
            screen.diff(hunk.diff, 6)
