"""Reads the rows of the CSV that PyTorch's `benchmarks/operator_benchmark` writes."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from drperf.perf.errors import InputError
from drperf.perf.formats.foreign import without_addresses
from drperf.perf.formats.numbers import NumberParser
from drperf.perf.formats.quantities import quantity_of, snake_case
from drperf.perf.formats.saved import LATENCY, MEMORY, Measure, Quantity, SavedBenchmark

# Each column's quantity, and upstream's unit. Its bandwidth is computed from the time, and so is not read.
_COLUMNS = {"execution_time": (LATENCY, "us"), "peak_memory": (MEMORY, "kb")}
_COLUMN = re.compile(rf"({'|'.join(_COLUMNS)})(_?[(\[].*|_[a-zµμ]{{1,3}})?")
_BACKWARD = "_BACKWARD"


def is_operator_header(cells: Sequence[str]) -> bool:
    if not any(cell[:4].lower() == "case" and snake_case(cell) == "case_name" for cell in cells):
        return False
    return any(snake_case(cell).startswith("execution_time") for cell in cells)


def read_operators(records: Sequence[tuple[int, Mapping[str, str]]], delimiter: str) -> Iterator[SavedBenchmark]:
    """Yields a benchmark for each record, which is a line's number and its cells by column."""
    cells = [
        [(found, f"line {line}, `{column}`", text) for column, text in record.items() if (found := _quantity(column))]
        for line, record in records
    ]
    numbers = NumberParser(((where, text) for row in cells for _, where, text in row), delimiter)
    for (line, record), row in zip(records, cells, strict=True):
        measures = {LATENCY: Measure((math.nan,))}
        for (quantity, factor), where, text in row:
            # Upstream writes zero for memory on the CPU, which it does not measure.
            if value := numbers.read(where, text):
                measures[quantity] = Measure((value * factor,))
        operator = next((text for column, text in record.items() if column.endswith("module_name")), "")
        traits = {"operator": operator.lower(), "tag": record.get("tag", "").lower()}
        yield SavedBenchmark(_name(line, record), {k: v for k, v in traits.items() if v}, measures=measures)


def _name(line: int, record: Mapping[str, str]) -> str:
    name = without_addresses(record["case_name"])
    if not name or name.lower().rstrip(":") in ("total", "average", "geomean"):
        raise InputError(f"line {line}: names no case. Remove summary rows, and fill in merged cells.")
    is_backward = record.get("run_backward", "").lower() == "true"
    return name + _BACKWARD if is_backward and not name.upper().endswith(_BACKWARD) else name


@lru_cache(maxsize=64)
def _quantity(column: str) -> tuple[Quantity, float] | None:
    """The column's quantity and the factor that converts values to its unit, or None if it is not read."""
    if not (parts := _COLUMN.fullmatch(column)):
        return None
    quantity, unit = _COLUMNS[parts[1]]
    found = quantity_of(column if parts[2] else f"{column}_{unit}")
    if found is None or found[0].unit != quantity.unit:
        raise InputError(f"the column `{column[:60]}` has a unit that is not known. Use ns, us, ms, s, KB, MB or GB.")
    return quantity, found[1]
