"""Exports a PR's results as files, one case at a time, since all of its rounds may not fit in memory."""

import csv
import io
from collections.abc import Iterator, Sequence

from drperf.bot.model.report import Section
from drperf.bot.store import Store
from drperf.perf.formats.export import csv_text
from drperf.perf.model.comparison import Tree
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.findings import Judgement
from drperf.perf.model.results import Results

# More than the judge ever asks of one case.
MAX_ROUNDS = 200
_COLUMNS = ("case", "mode", "runner", "tree", "round", "status", "turn", "call", "latency_ms", "side", "commit")


def rounds_of(store: Store, section: Section, case: str, limit: int = MAX_ROUNDS) -> list[Round]:
    return store.rounds.latest(section.comparison.runner, case, section.pair.head, limit)


def results_of(section: Section) -> Results:
    """Return a section's results without rounds. Higher PRs' trees are dropped: readers take the last as the head."""
    judgement = Judgement(cells=section.cells, gaps=section.gaps, findings=section.findings, versus=section.versus)
    environment = section.ran.environment if section.ran else {}
    pair, named = section.pair, {tree.tree: tree for tree in section.comparison.trees}
    trees = (
        *(named[tree] for tree in dict.fromkeys((pair.merge_base, pair.base)) if tree != pair.head),
        named[pair.head],
    )
    return Results.of(section.comparison, (), judgement).model_copy(update={"trees": trees, "environment": environment})


def results_json(store: Store, section: Section) -> Iterator[str]:
    """Yield the JSON that `compare --json` writes. Lower PRs' rounds are included, so it can be judged again."""
    comparison = section.comparison
    heads = [section.pair.head, *(comparison.pairs[index].head for index in section.pair.below)]
    yield results_of(section).model_dump_json(exclude={"rounds"}).removesuffix("}") + ',"rounds":['
    separator = ""
    for case in comparison.every_case:
        found = (r for head in heads for r in store.rounds.latest(comparison.runner, case, head, MAX_ROUNDS))
        for taken in {taken.id: taken for taken in found}.values():
            yield separator + taken.model_dump_json()
            separator = ","
    yield "]}\n"


def calls_csv(store: Store, section: Section, own: Sequence[Tree]) -> Iterator[str]:
    """Yield CSV with a row for each timed call, and one for each worker that timed none. `own` are the PR's commits."""
    yield ",".join(_COLUMNS) + "\r\n"
    pair = section.pair
    sides = {pair.merge_base: "merge_base"} | {pair.base: "base"} | {pair.head: "head"}
    commits = {tree.tree: tree.commit for tree in (*section.comparison.trees, *own)}
    for key, case in section.comparison.every_case.items():
        for taken in rounds_of(store, section, key):
            text = io.StringIO()
            for sample in (sample for sample in taken.samples if sample.tree in sides):
                where = sample.mode, taken.runner, sample.tree, taken.id, sample.status
                side = sides[sample.tree], commits.get(sample.tree)
                rows = ([csv_text(name), *where, *call, *side] for name, call in _calls(case.name, sample))
                csv.writer(text).writerows(rows)
            yield text.getvalue()


def _calls(case: str, sample: Sample) -> list[tuple[str, tuple[object, ...]]]:
    calls: list[tuple[str, tuple[object, ...]]] = []
    for turn, values in enumerate(sample.turns_ms, 1):
        calls += [(case, (turn, call, ms)) for call, ms in enumerate(values, 1)]
    for name, values in sample.benchmarks_ms.items():
        calls += [(f"{case}[{name}]", (1, call, ms)) for call, ms in enumerate(values, 1)]
    return calls or [(case, ("", "", ""))]
