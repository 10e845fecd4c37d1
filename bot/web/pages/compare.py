"""Two commits, left and right."""

import re

from drperf.bot.model.config import class_name
from drperf.bot.projections.save import read_standing
from drperf.bot.report.plots import Scale
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries import compare as compared
from drperf.perf.model.comparison import Tree
from drperf.perf.model.metrics import Thresholds

_OFFERED = 40


def compare(visit: PageContext) -> str:
    store = visit.store
    asked = [visit.text(side) for side in ("left", "right")]
    if not any(asked):
        asked = _latest_on_trunk(visit)
    found = [_find(visit, text) for text in asked]
    left, right = (trees[0] if len(trees) == 1 else None for trees in found)
    models = compared.compare(store, left.tree, right.tree) if left and right else []
    choices = {name: sorted({getattr(model, name) for model in models}) for name in ("runner", "suite", "mode")}
    shown = [
        model
        for model in models
        if visit.text("runner") in ("", model.runner, class_name(model.runner))
        and all(visit.text(name) in ("", getattr(model, name)) for name in ("suite", "mode"))
    ]
    ends = (end for model in shown if model.latency for end in model.latency.interval)
    return visit.show(
        "compare",
        sides=list(zip(("left", "right"), asked, found, strict=True)),
        left=left,
        right=right,
        offered=store.commits.latest(_OFFERED),
        choices=choices,
        models=shown,
        summaries=compared.summaries(shown),
        scale=Scale.of_changes(ends, Thresholds().latency),
    )


def _latest_on_trunk(visit: PageContext) -> list[str]:
    points = visit.store.points
    for runner in read_standing(visit.store).runners:
        last = points.last_run(runner)
        if last > 1:
            return [(point.tree.commit or "")[:12] for point in points.get(runner, "latency", [last - 1, last])]
    return ["", ""]


def _find(visit: PageContext, text: str) -> list[Tree]:
    """From the start of a commit's hash, or from `#12` for a PR's head."""
    if re.fullmatch(r"[0-9a-fA-F]{7,64}", text):
        return visit.store.commits.starting(text.lower())
    if (number := re.fullmatch(r"#?([0-9]{1,9})", text)) and (kept := visit.store.reports.get(int(number[1]))):
        return visit.store.commits.starting(kept[1].head.commit or kept[1].head.tree)
    return []
