"""Writes one tree of our results as PyTorch's performance CSV, or as records of its benchmark database."""

import csv
import io
import json
import math
import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from drperf.perf.errors import InputError
from drperf.perf.formats.native import saved_of
from drperf.perf.formats.pytorch_csv import FORMULA_STARTS
from drperf.perf.formats.quantities import BYTES_IN_MB
from drperf.perf.formats.saved import (
    CALL_OVERHEAD,
    COMPILE_TIME,
    GRAPH_BREAKS,
    LATENCY,
    MEMORY,
    SKIPPED,
    SPEEDUP,
    Quantity,
    SavedBenchmark,
)
from drperf.perf.model.results import Results

_NAMES: dict[Quantity, tuple[str, float]] = {
    SPEEDUP: ("speedup", 1),
    LATENCY: ("abs_latency", 1),
    COMPILE_TIME: ("compilation_latency", 1),
    MEMORY: ("dynamo_peak_mem", BYTES_IN_MB / 1e9),
    GRAPH_BREAKS: ("graph_breaks", 1),
    CALL_OVERHEAD: ("call_overhead(us)", 1),
}
_NUMBERS = ("speedup", "abs_latency", "compilation_latency", "compression_ratio", "dynamo_peak_mem", "graph_breaks")


def export_csv(results: Results, path: Path, base: bool = False) -> None:
    """Writes a row for each cell, with its mode as the tag. As in PyTorch's files, a failure is a row of zeros."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("dev", "name", "batch_size", "tag", *_NUMBERS))
    # Use the report's figures, which are corrected for drift between rounds.
    shown = {(c.case, str(c.mode)): c for c in results.cells if c.tree == results.trees[0 if base else -1].tree}
    for cell in _cells(results, base):
        traits = cell.traits
        if _failed(cell):
            batch, numbers = "0", dict.fromkeys(_NUMBERS, 0.0)
        else:
            batch, numbers = traits.get("batch_size", ""), {n: statistics.median(v) for n, v in _values(cell).items()}
            if (own := shown.get((cell.name, traits["tag"]))) and own.latency_ms:
                numbers |= {"abs_latency": own.latency_ms, **({"speedup": own.speedup} if own.speedup else {})}
        written = [_number(name, numbers.get(name)) for name in _NUMBERS]
        writer.writerow(
            (csv_text(traits.get("device", "unknown")), csv_text(cell.name), batch, traits["tag"], *written)
        )
    _write(path, text.getvalue())


def export_v3(results: Results, path: Path, base: bool = False) -> None:
    """Writes a record for each metric of each cell, with a value for each round."""
    records = [record for cell in _cells(results, base) for record in _records(cell)]
    _write(path, "[\n" + ",\n".join(json.dumps(record, allow_nan=False) for record in records) + "\n]\n")


def _cells(results: Results, base: bool) -> Iterator[SavedBenchmark]:
    for cell in saved_of(results, base).benchmarks:
        if set(cell.checks["status"]) != {SKIPPED} and (cell.measures or _failed(cell)):
            yield cell


def _failed(cell: SavedBenchmark) -> bool:
    """Whether to export the cell as failed: it did not run, has a bad timing, is unverified or has wrong outputs."""
    untimed = LATENCY in cell.measures and not all(map(math.isfinite, cell.measures[LATENCY].values))
    return not cell.ran or untimed or any(any(runs) for check, runs in cell.checks.items() if check != "status")


def _values(cell: SavedBenchmark) -> dict[str, list[float]]:
    found = {
        name: [value * factor for value in cell.measures[quantity].values if math.isfinite(value)]
        for quantity, (name, factor) in _NAMES.items()
        if quantity in cell.measures
    }
    return {name: values for name, values in found.items() if values}


def _records(cell: SavedBenchmark) -> Iterator[dict[str, object]]:
    traits = cell.traits
    about = {name: traits[name] for name in ("device", "batch_size", "tag") if name in traits}
    values = {"speedup": [0.0], "abs_latency": [0.0]} if _failed(cell) else _values(cell)
    run = {"mode": traits.get("phase", ""), "dtype": traits.get("dtype", "")}
    hardware = dict(sorted(cell.hardware))
    runner = {"cpu_info": hardware.get("CPU") or hardware.get("architecture"), "gpu_info": hardware.get("GPU")}
    machine = {"runners": [{key: text for key, text in runner.items() if text}]} if hardware else {}
    for name, own in values.items():
        yield {
            "benchmark": {"name": "Dr. Perf", **run, "extra_info": about},
            "model": {"name": cell.name, "type": "OSS model", "backend": traits.get("backend", ""), "origins": []},
            "metric": {"name": name, "benchmark_values": own},
            **machine,
        }


def _number(name: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.{0 if name == 'graph_breaks' else 12 if 0 < value < 0.1 else 6}f}"


def csv_text(cell: str) -> str:
    """Escapes text as one line that cannot act as a spreadsheet formula or a terminal escape code."""
    line = re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", " ", cell).strip()
    return f"'{line}" if line.lstrip("' ").startswith(FORMULA_STARTS) else line


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except BrokenPipeError:
        pass  # the reader of a pipe such as /dev/stdout has closed it
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Give another path.") from None
