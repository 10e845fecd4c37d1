"""Turns two result files into findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import geometric_mean
from typing import get_args

from drperf.perf.diff.matching import Match, hardware_changes, match_benchmarks
from drperf.perf.diff.result import Diff, DiffedFile, FileCell, FileFinding, Side
from drperf.perf.diff.unpaired import UnpairedChange, change_between
from drperf.perf.formats.saved import (
    BENCHMARK_CODE,
    LATENCY,
    SKIPPED,
    SPEEDUP,
    Check,
    Quantity,
    SavedBenchmark,
    SavedResults,
)
from drperf.perf.judge.repeats import FISHER_P, fisher
from drperf.perf.model.case import Mode
from drperf.perf.model.findings import BLOCKING, Verdict
from drperf.perf.model.metrics import Thresholds

# Where one of these differs, the two files timed different work.
_MUST_AGREE = ("device", "batch_size", "dtype", "phase", "inputs", BENCHMARK_CODE)
_TIMINGS = ("latency", "throughput", "speedup")
_PASSES: dict[Check, tuple[str, str]] = {
    "status": ("ok", "runs in both files"),
    "accuracy": ("right", "outputs are right"),
    "shapes": ("verified", "its mode is verified"),
}


@dataclass(frozen=True)
class DiffOptions:
    """Command-line options: thresholds by cost, and whether higher is better by quantity name."""

    thresholds: Mapping[str, float] = field(default_factory=dict)
    directions: Mapping[str, bool] = field(default_factory=dict)
    across_machines: bool = False


def judge_files(old: SavedResults, new: SavedResults, names: tuple[str, str], options: DiffOptions) -> Diff:
    matches = list(match_benchmarks(old, new))
    in_old, in_new = ({quantity for each in saved.benchmarks for quantity in each.measures} for saved in (old, new))
    direct = {quantity.cost for quantity in in_old & in_new if not quantity.is_proxy}
    judged = {quantity for quantity in in_old & in_new if not (quantity.is_proxy and quantity.cost in direct)}
    if not any(quantity.metric in _TIMINGS for quantity in judged):
        # Equal graph breaks or memory must not pass a file that has lost its timings.
        judged |= {quantity for quantity in in_old if quantity.metric in _TIMINGS}
    tests = sum(len(judged & {*a.measures} & {*b.measures}) for _, a, b in matches if a and b)
    findings = [finding for match in matches for finding in _findings(match, judged, options, max(tests, 1))]
    if not any(
        f.blocks or (f.metric != "status" and f.verdict != "skipped") or f.verdict == "improved" for f in findings
    ):
        why = "no name has a result in both files that can be compared"
        why = why if any(a and b for _, a, b in matches) else "the two files share no name"
        findings.insert(0, _finding("", None, "status", "no_result", why))
    verdicts = {finding.verdict for finding in findings}
    return Diff(
        outcome="blocked" if "real" in verdicts else "no_result" if "no_result" in verdicts else "pass",
        trees=(_file("old", old, names[0]), _file("new", new, names[1])),
        cells=tuple(cell for match in matches for cell in _cells(match)),
        findings=tuple(findings),
        unshared=tuple(sorted({q.name for q in in_old ^ in_new if not q.is_proxy})),
    )


def _findings(match: Match, judged: set[Quantity], options: DiffOptions, tests: int) -> Iterator[FileFinding]:
    key, old, new = match
    if old is None or new is None:
        only = old or new
        fails = "" if only and only.ran else ", where it did not run"
        reason = f"only the {'old' if old else 'new'} file has it{fails}"
        yield _finding(key, only, "status", "removed" if old else "new", reason)
        return
    yield from _check_findings(key, old, new)
    if not (old.ran and new.ran):
        return
    if not options.across_machines and (changes := "; ".join(hardware_changes(old.hardware, new.hardware))):
        yield _finding(key, new, "machine", "no_result", f"differs between the files: {changes}")
        judged = {quantity for quantity in judged if not quantity.cost}
    differing = [t for t in _MUST_AGREE if len({each.traits[t] for each in (old, new) if t in each.traits}) > 1]
    weights = [each.traits.get("uncast_weights") for each in (old, new)]
    if all(weights):
        # Neither run was cast, so another dtype is a change of the code, which is measured and named.
        differing = [trait for trait in differing if trait != "dtype"]
    proofs = [each.checks["shapes"] for each in (old, new) if "shapes" in each.checks]
    for quantity in (quantity for quantity in {**old.measures, **new.measures} if quantity in judged):
        before, after = old.measures.get(quantity), new.measures.get(quantity)
        quantity = replace(quantity, higher_is_better=options.directions.get(quantity.name, quantity.higher_is_better))
        if before is None or after is None:
            lost = after is None and quantity.metric in _TIMINGS
            change = UnpairedChange(
                "no_result" if lost else "skipped", f"only the {'old' if before else 'new'} file has it"
            )
        elif differing and quantity.cost:
            how = ", ".join(f"{t} was {old.traits[t]} and is {new.traits[t]}" for t in differing)
            change = UnpairedChange("no_result", f"the two cannot be compared: {how}")
        elif len(set(proofs)) > 1 and quantity.cost:
            change = UnpairedChange("skipped", "not judged: its mode is proved in only one of the files")
        else:
            default = before.threshold or getattr(Thresholds(), quantity.cost or "latency")
            change = change_between(
                quantity, before, after, options.thresholds.get(quantity.cost or "", default), tests
            )
            if all(weights) and weights[0] != weights[1]:
                change = replace(change, reason=f"{change.reason}; the weights were {weights[0]} and are {weights[1]}")
        about = {"quantity": quantity.name, "higher_is_better": quantity.higher_is_better, "unit": quantity.unit}
        samples = (len(before.values), len(after.values)) if before and after else None
        yield _finding(key, new, quantity.metric, **{**asdict(change), **about}, samples=samples)


def _check_findings(key: str, old: SavedBenchmark, new: SavedBenchmark) -> Iterator[FileFinding]:
    unchecked = [check for check, runs in new.checks.items() if check not in old.checks and any(runs)]
    if unchecked and not old.ran:
        # It runs now, but is not fixed.
        yield from (_check_finding(key, new, check, old.checks["status"], new.checks[check]) for check in unchecked)
        return
    for check in get_args(Check):
        if check in old.checks and check in new.checks:
            yield _check_finding(key, new, check, old.checks[check], new.checks[check])
        elif check in unchecked:
            word = next(filter(None, new.checks[check]))
            yield _finding(key, new, check, "no_result", f"it gives: {word}; the old file did not check", new=word)


def _check_finding(
    key: str, of: SavedBenchmark, check: Check, old: Sequence[str | None], new: Sequence[str | None]
) -> FileFinding:
    passes, reason = _PASSES[check]
    before, after = (next(filter(None, reversed(runs)), None) for runs in (old, new))
    failed_before, failed_after = (sum(map(bool, runs)) for runs in (old, new))
    verdict: Verdict = "unchanged"
    if after is None:
        verdict, reason = ("improved", f"fixed; it was: {before}") if all(old) else (verdict, reason)
    elif after == SKIPPED and all(old):
        verdict, reason = "skipped", "it is skipped" if before == SKIPPED else f"it is skipped, and was: {before}"
    elif before == SKIPPED:
        verdict, reason = "new", f"it was skipped, and now gives: {after}"
    elif all(new) and set(new) <= set(old):
        verdict, reason = ("broken_trunk", f"in both files: {after}") if all(old) else ("flaky", f"it gives: {after}")
    else:
        confirmed = all(new) or (len(old) == len(new) and fisher(failed_after, failed_before, len(new)) <= FISHER_P)
        verdict, reason = "real" if confirmed else "flaky", f"it now gives: {after}"
    if verdict in ("real", "flaky") and max(len(old), len(new)) > 1:
        reason += f" ({failed_after} of {len(new)} runs; before, {failed_before} of {len(old)})"
    return _finding(key, of, check, verdict, reason, old=before if all(old) else passes, new=after or passes)


def _finding(
    key: str, of: SavedBenchmark | None, metric: str, verdict: Verdict, reason: str, **more: object
) -> FileFinding:
    fields = {"metric": metric, "quantity": metric, "verdict": verdict, "blocks": verdict in BLOCKING, "reason": reason}
    return FileFinding.model_validate({**_cell_fields(key, of), **fields, **more})


def _cell_fields(key: str, of: SavedBenchmark | None) -> dict[str, str | None]:
    """The `cell`, `case` and `mode` fields. Dr. Perf's own files store the mode as the tag."""
    mode = of.traits.get("tag") if of and of.traits.get("tag") in get_args(Mode) else None
    return {"cell": key, "case": of.name if of and key == f"{of.name}[tag={mode}]" else key, "mode": mode}


def _cells(match: Match) -> Iterator[FileCell]:
    key = match[0]
    for tree, each in zip(get_args(Side), match[1:], strict=True):
        if each:
            latency, speedup = (_typical(each, quantity) for quantity in (LATENCY, SPEEDUP))
            status = "ok" if each.ran else "skipped" if SKIPPED in each.checks["status"] else "error"
            shapes = "verified" if each.checks.get("shapes") == (None,) else None
            found = {"status": status, "shapes": shapes, "latency_ms": latency, "speedup": speedup}
            yield FileCell.model_validate(
                {**_cell_fields(key, each), "tree": tree, "backend": each.traits.get("backend"), **found}
            )


def _typical(benchmark: SavedBenchmark, quantity: Quantity) -> float | None:
    values = benchmark.measures[quantity].values if quantity in benchmark.measures else ()
    if not values or not all(0 < value < 1e100 for value in values):
        return None
    return geometric_mean(values) if len(values) > 1 else values[0]


def _file(side: Side, saved: SavedResults, name: str) -> DiffedFile:
    return DiffedFile(tree=side, commit=saved.commit, file=name, kind=saved.kind, machine=saved.machine)
