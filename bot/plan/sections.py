"""Cuts a stack's judgement into each PR's section."""

from collections.abc import Callable, Sequence

from drperf.bot.model.report import Ran, Section
from drperf.perf.model.comparison import Comparison, Pair
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Judgement


def section_of(
    comparison: Comparison, judgement: Judgement, index: int, ran: Ran | None, informs: str | None = None
) -> Section:
    pair = comparison.pairs[index]
    trees = (pair.base, pair.head, pair.merge_base)
    return Section(
        comparison=comparison,
        pair=pair,
        findings=judgement.of_pair(index),
        cells=tuple(cell for cell in judgement.cells if cell.tree in trees),
        gaps=tuple(gap for gap in judgement.gaps if gap.tree in trees),
        ran=ran,
        informs=informs,
    )


def ran_of(
    pair: Pair, rounds: Sequence[Round], url_of: Callable[[Round], str | None], runner: str | None = None
) -> Ran | None:
    """Without `runner`, it is named as the last round names it."""
    own = holding(pair, rounds)
    if not own:
        return None
    return Ran(
        runner=runner or own[-1].runner,
        environment=own[-1].environment,
        rounds=len(own),
        seconds=sum(taken.seconds for taken in own),
        url=url_of(own[-1]),
    )


def holding(pair: Pair, rounds: Sequence[Round]) -> list[Round]:
    """The rounds that have both of its sides."""
    return [taken for taken in rounds if {pair.base, pair.head} <= {sample.tree for sample in taken.samples}]
