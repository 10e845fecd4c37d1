"""Builds the `drperf compare` command that reproduces a report entry."""

import re
import shlex
from collections.abc import Iterable

from drperf.bot.report.entries import ReportEntry
from drperf.bot.report.escape import for_terminal, one_line
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Tree

_LONGEST_NAME = 300


def reproduce(entry: ReportEntry, comparison: Comparison, own: Iterable[Tree] = (), extra: bool = False) -> str | None:
    """Return the command, preferring the commits in `own`. `extra` adds flags for a run outside the policy."""
    lead = entry.lead
    if not lead.case:
        return None
    base, head = _trees(entry, comparison)
    commits = {tree.tree: tree.commit for tree in (*comparison.trees, *own)}
    before, after = commits.get(base or ""), commits.get(head)
    if not before:
        return None
    modes = "backed,unbacked" if any(finding.metric == "gap" for finding in entry.findings) else lead.mode
    words = ["drperf", "compare", before[:12], *([after[:12]] if after else [])]
    # A benchmark of a command runs only with its whole command.
    cases = (*comparison.cases, *(case for pair in comparison.pairs for case in pair.added))
    commands = (case.name for case in cases if case.command and lead.cell.endswith(case.key))
    name = next(commands, lead.case)
    if extra:
        words += _outside_policy(case for case in cases if case.name == name)
    words += [*_selection(name), *(["--modes", modes] if modes else [])]
    is_merged = any(tree.merge for tree in comparison.trees if tree.tree == head)
    return (f"git merge {before[:12]} && " if is_merged else "") + shlex.join(words)


def _trees(entry: ReportEntry, comparison: Comparison) -> tuple[str | None, str]:
    lead = entry.lead
    if entry.from_below:
        by_number = [pair for pair in comparison.pairs if lead.from_pr is not None and pair.pr == lead.from_pr]
        for pair in by_number or [pair for pair in comparison.pairs if pair.head == lead.from_tree]:
            return pair.merge_base if lead.from_scope == "stack" else pair.base, pair.head
    return lead.base_tree, lead.head_tree


def _selection(name: str) -> list[str]:
    if len(name) <= _LONGEST_NAME and for_terminal(one_line(name)) == name:
        return ["--only", name]
    # Select an overlong or unprintable name by a regex on its prefix.
    return ["-k", "^" + "".join(re.escape(c) if c.isprintable() else rf"\U{ord(c):08x}" for c in name[:60])]


def _outside_policy(cases: Iterable[Case]) -> list[str]:
    for case in cases:
        suite = ["--suite", case.suite] if case.suite else []
        backend = ["--backend", case.backend] if case.backend != "inductor" else []
        return [*suite, *backend, *(["--training"] if case.phase == "training" else [])]
    return []
