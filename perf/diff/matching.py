"""Matches the benchmarks of two result files, and the hardware that they ran on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from drperf.perf.formats.hardware import Hardware
from drperf.perf.formats.saved import SavedBenchmark, SavedResults, by_name, identity, label, varying

# A label, and the benchmark that has it in the old and in the new file.
Match = tuple[str, SavedBenchmark | None, SavedBenchmark | None]

_SYNONYMS = {"amd64": "x86_64", "aarch64": "arm64", "darwin": "macos"}


def match_benchmarks(old: SavedResults, new: SavedResults) -> Iterator[Match]:
    """Matches by name, ignoring case, and by traits only where a file has several benchmarks of one name."""
    olds = by_name(old.benchmarks)
    unmatched = olds.keys() - {each.name for each in new.benchmarks}
    spelled = {name.casefold(): name for name in sorted(unmatched)}
    news = by_name(
        each if each.name in olds else replace(each, name=spelled.get(each.name.casefold(), each.name))
        for each in new.benchmarks
    )
    for name in {**olds, **news}:
        sides = olds.get(name, []), list(_assign_failures(news.get(name, []), olds.get(name, [])))
        traits = varying(sides[0]) | varying(sides[1])
        # A trait that is not needed would turn a change of it into one removed name and one added.
        for fewer in (traits & {"tag"}, traits - {"batch_size"}):
            if all(len({label(each, fewer) for each in side}) == len(side) for side in sides):
                traits = fewer
                break
        before, after = ({label(each, traits): each for each in side} for side in sides)
        for key in {**before, **after}:
            yield key, before.get(key), after.get(key)


def _assign_failures(
    benchmarks: Sequence[SavedBenchmark], earlier: Sequence[SavedBenchmark]
) -> Iterator[SavedBenchmark]:
    """Assigns a failure with no batch size to the sizes that only `earlier` has. All benchmarks share one name."""
    present = set(map(identity, benchmarks))
    absent = [each for each in earlier if "batch_size" in each.traits and identity(each) not in present]
    for each in benchmarks:
        own = identity(each, without="batch_size")
        lost = [other for other in absent if each.unsized_failures and identity(other, without="batch_size") == own]
        yield from (SavedBenchmark(each.name, other.traits, {"status": each.unsized_failures}) for other in lost)
        if not lost:
            yield each
        elif rest := Counter(each.checks["status"]) - Counter(each.unsized_failures):
            yield replace(each, checks={**each.checks, "status": tuple(rest.elements())})


def hardware_changes(old: Hardware, new: Hardware) -> Iterator[str]:
    """Describes each hardware part that both files name, but differently."""
    for part in sorted({part for part, _ in old} & {part for part, _ in new}, key=str.lower):
        before, after = ({_canonical(text): text for name, text in sorted(side) if name == part} for side in (old, new))
        if before.keys() != after.keys():
            yield f"{part} was {' and '.join(before.values())} and is {' and '.join(after.values())}"


def _canonical(text: str) -> str:
    return _SYNONYMS.get(text.lower(), text.lower())
