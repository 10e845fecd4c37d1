"""The page that compares two commits."""

import re

from drperf.bot.model.config import class_name
from drperf.bot.projections.save import read_standing
from drperf.bot.report.plots import Scale
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries import compare as queries
from drperf.perf.model.comparison import Tree
from drperf.perf.model.metrics import Thresholds

_SUGGESTED_COMMITS = 40


def compare(context: PageContext) -> str:
    store = context.store
    asked = [context.text(side) for side in ("left", "right")]
    if not any(asked):
        asked = _latest_on_trunk(context)
    found = [_find(context, text) for text in asked]
    left, right = (trees[0] if len(trees) == 1 else None for trees in found)
    rows = queries.compare(store, left.tree, right.tree) if left and right else []
    choices = {name: sorted({getattr(row, name) for row in rows}) for name in ("runner", "suite", "mode")}
    shown = [
        row
        for row in rows
        if context.text("runner") in ("", row.runner, class_name(row.runner))
        and all(context.text(name) in ("", getattr(row, name)) for name in ("suite", "mode"))
    ]
    ends = (end for row in shown if row.latency for end in row.latency.interval)
    return context.show(
        "compare",
        sides=list(zip(("left", "right"), asked, found, strict=True)),
        left=left,
        right=right,
        offered=store.commits.latest(_SUGGESTED_COMMITS),
        choices=choices,
        models=shown,
        summaries=queries.summaries(shown),
        scale=Scale.of_changes(ends, Thresholds().latency),
    )


def _latest_on_trunk(context: PageContext) -> list[str]:
    points = context.store.points
    for runner in read_standing(context.store).runners:
        last = points.last_run(runner)
        if last > 1:
            return [(point.tree.commit or "")[:12] for point in points.get(runner, "latency", [last - 1, last])]
    return ["", ""]


def _find(context: PageContext, text: str) -> list[Tree]:
    """Return the trees that match a commit hash prefix, or `#12` for a PR's head."""
    if re.fullmatch(r"[0-9a-fA-F]{7,64}", text):
        return context.store.commits.starting(text.lower())
    if (number := re.fullmatch(r"#?([0-9]{1,9})", text)) and (stored := context.store.reports.get(int(number[1]))):
        return context.store.commits.starting(stored[1].head.commit or stored[1].head.tree)
    return []
