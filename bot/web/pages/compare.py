"""The page that compares two commits."""

from drperf.bot.report.look_alikes import distinctions
from drperf.bot.report.plots import Scale
from drperf.bot.web.page_context import PageContext
from drperf.bot.web.queries import compare as queries
from drperf.bot.web.queries.revisions import RevisionFinder
from drperf.bot.web.queries.runners import runner_key, trunk_runners
from drperf.perf.model.metrics import Thresholds

_SUGGESTED_COMMITS = 40


def compare(context: PageContext) -> str:
    store, runners = context.store, trunk_runners(context.store)
    preferred = runner_key(context.text("runner"), runners)
    finder = RevisionFinder(store, context.repository.default_branch, sorted(runners, key=lambda key: key != preferred))
    asked = [context.text(side) for side in ("left", "right")]
    sides = finder.pair(*(asked if any(asked) else finder.last_two_runs()))
    left, right = (side.tree for side in sides)
    rows = queries.compare(store, left.tree, right.tree) if left and right else []
    choices = {name: sorted({getattr(row, name) for row in rows}) for name in ("runner", "suite", "mode")}
    chosen = {name: context.text(name) for name in choices}
    chosen["runner"] = preferred if preferred in choices["runner"] else runner_key(chosen["runner"], choices["runner"])
    shown = [row for row in rows if all(value in ("", getattr(row, name)) for name, value in chosen.items())]
    ends = (end for row in shown if row.latency for end in row.latency.interval)
    return context.show(
        "compare",
        sides=dict(zip(("left", "right"), sides, strict=True)),
        left=left,
        right=right,
        offered=store.commits.latest(_SUGGESTED_COMMITS),
        choices=choices,
        runner=chosen["runner"],
        models=shown,
        distinctions=distinctions(row.case for row in rows),
        summaries=queries.summaries(shown),
        scale=Scale.of_changes(ends, Thresholds().latency),
    )
