"""Judges a comparison, and cuts the judgement into each PR's section of its report."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from drperf.bot.model.config import class_name
from drperf.bot.model.report import Ran, Section
from drperf.bot.plan.snapshot import RunnerSnapshot
from drperf.perf.judge import judge
from drperf.perf.model.comparison import Comparison, Pair
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Judgement


class Judged(NamedTuple):
    """Each shown PR's section, and whether the judge wants more rounds."""

    sections: tuple[Section, ...] = ()
    wants_rounds: bool = False


def judge_sections(
    comparison: Comparison, on: RunnerSnapshot, shown: Collection[int], ended: str | None, advisory: str | None = None
) -> Judged:
    """Judge by the stored rounds. `ended` says why no more will come, and `advisory` titles a run that cannot block."""
    rounds = on.rounds_of(comparison)
    judgement = judge(comparison, rounds, ended, on.diagnoses)
    sections = tuple(
        section_of(comparison, judgement, index, _ran(pair, rounds, on), advisory)
        for index, pair in enumerate(comparison.pairs)
        if pair.pr in shown
    )
    return Judged(sections, bool(judgement.wanted))


def section_of(
    comparison: Comparison, judgement: Judgement, index: int, ran: Ran | None, advisory: str | None = None
) -> Section:
    """Return the part of a judgement that is about the pair at `index`."""
    pair = comparison.pairs[index]
    trees = (pair.base, pair.head, pair.merge_base)
    return Section(
        comparison=comparison,
        pair=pair,
        findings=judgement.of_pair(index),
        cells=tuple(cell for cell in judgement.cells if cell.tree in trees),
        gaps=tuple(gap for gap in judgement.gaps if gap.tree in trees),
        versus=tuple(change for change in judgement.versus if change.tree == pair.head),
        ran=ran,
        advisory=advisory,
    )


def holding(pair: Pair, rounds: Sequence[Round]) -> list[Round]:
    """Return the rounds that have both sides of a pair."""
    return [taken for taken in rounds if {pair.base, pair.head} <= taken.trees]


def _ran(pair: Pair, rounds: Sequence[Round], on: RunnerSnapshot) -> Ran | None:
    own = [*holding(pair, rounds), *(taken for taken in rounds if taken.versus and pair.head in taken.trees)]
    if not own:
        return None
    seconds, url = sum(taken.seconds for taken in own), on.urls.get(own[-1].id)
    count, environment = (
        sum(bool(r.samples) for r in own),
        next((r.environment for r in own[::-1] if r.environment), {}),
    )
    return Ran(runner=class_name(on.key), environment=environment, rounds=count, seconds=seconds, url=url)
