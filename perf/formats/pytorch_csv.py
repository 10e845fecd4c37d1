"""Reads PyTorch's performance, accuracy and operator CSVs by their header, and pr_time_benchmarks' without one."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from drperf.perf.errors import InputError
from drperf.perf.formats.limits import MAX_CSV_CELLS, MAX_CSV_ROWS
from drperf.perf.formats.numbers import NumberParser
from drperf.perf.formats.operator_csv import is_operator_header, read_operators
from drperf.perf.formats.quantities import harness_benchmark, is_known, quantity_of, snake_case
from drperf.perf.formats.saved import LATENCY, SavedBenchmark, SavedResults, pool_repeats

Row = tuple[int, list[str]]
Record = tuple[int, dict[str, str]]

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = ",;\t|"
_TRAITS = {"dev": "device", "tag": "tag"}
_COUNTS_HEADER = ("name", "metric", "value", "margin")
_SUMMARIES = {"total", "totals", "grand total", "sum", "average", "mean", "geomean"}


def read_csv(text: str) -> SavedResults | None:
    """Reads the CSV, or returns None if no line is a known header."""
    for delimiter in _DELIMITERS:
        if delimiter not in text:
            continue
        rows = csv_rows(text, delimiter)
        try:
            header = next((row for row in rows if _is_header(row[1]) or _is_count(row[1])), None)
        except InputError:
            continue
        if header:
            return _read_table(_within_limits(itertools.chain([header], rows)), delimiter)
    return None


def _read_table(rows: Sequence[Row], delimiter: str) -> SavedResults:
    """Reads rows by the kind of the first, which is a header or an instruction count."""
    if is_operator_header(rows[0][1]):
        operators = read_operators(list(_records(rows, delimiter)), delimiter)
        return SavedResults("pytorch-operators", pool_repeats(operators))
    read = _read_models if _is_header(rows[0][1]) else _read_counts
    return SavedResults("pytorch-csv", pool_repeats(read(rows, delimiter)))


def csv_rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and not cells[0].startswith(("# ", "```")):
                yield reader.line_num, [_unescape(cell.strip()) for cell in cells]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}. Check its quotes.") from None


def _within_limits(rows: Iterable[Row]) -> list[Row]:
    kept, cells = [], 0
    for row in rows:
        kept.append(row)
        cells += len(row[1])
        if len(kept) > MAX_CSV_ROWS or cells > MAX_CSV_CELLS:
            raise InputError(f"has over {MAX_CSV_ROWS:,} rows or {MAX_CSV_CELLS:,} cells. Keep fewer runs.")
    return kept


def _unescape(cell: str) -> str:
    """Removes the apostrophe that stops a spreadsheet from reading a cell as a formula."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(FORMULA_STARTS) else cell


def _is_header(cells: Sequence[str]) -> bool:
    if not any(cell.lower() == "name" for cell in cells):
        return is_operator_header(cells)
    return is_operator_header(cells) or any(snake_case(cell) == "accuracy" or is_known(cell) for cell in cells)


def _is_count(cells: Sequence[str]) -> bool:
    return len(cells) >= 3 and cells[1].lower().endswith("instruction_count")


def _records(rows: Sequence[Row], delimiter: str) -> Iterator[Record]:
    """Yields each row by column name. Concatenated files may repeat the header, with other columns."""
    header: list[str] = []
    for line, cells in rows:
        if _is_header(cells):
            if is_operator_header(cells) != is_operator_header(rows[0][1]):
                raise InputError(f"line {line}: starts another kind of table. Keep operators and models in two files.")
            header = [snake_case(cell) for cell in cells]
            for name, count in Counter(filter(None, header)).items():
                if count > 1:
                    raise InputError(f"line {line}: the column `{name}` is there twice. Keep one of them.")
            continue
        width = max(index for index, name in enumerate(header) if name) + 1
        if len(cells) < width or any(cells[width:]) or any("\n" in cell for cell in cells if delimiter in cell):
            hint = "Quote what has a comma" if len(cells) > width else "Complete the line, check its quotes"
            raise InputError(f"line {line}: has {len(cells)} cells under {width} columns. {hint}, or remove it.")
        yield line, dict(zip(header, cells, strict=False))


def _read_models(rows: Sequence[Row], delimiter: str) -> Iterator[SavedBenchmark]:
    records = list(_records(rows, delimiter))
    cells = [
        {column: (f"line {line}, `{column}`", text) for column, text in record.items() if _is_numeric(column)}
        for line, record in records
    ]
    numbers = NumberParser((cell for row in cells for cell in row.values()), delimiter)
    for (line, record), own in zip(records, cells, strict=True):
        # A kernel may well be called `sum` or `mean`, but a summary has no device.
        if not record["name"] or (record["name"].lower().rstrip(":") in _SUMMARIES and not record.get("dev")):
            raise InputError(f"line {line}: names no model. Remove summary rows, and fill in merged cells.")
        for column, example in (("dev", "cuda"), ("accuracy", "pass")):
            if not re.fullmatch(r"[a-z][\w:]*", word := record.get(column, example), re.ASCII | re.IGNORECASE):
                raise InputError(f"line {line}, `{column}`: expected a word like {example}, not {word[:60]!r}.")
        values = {column: numbers.read(*cell) for column, cell in own.items()}
        traits = {trait: record[column].lower() for column, trait in _TRAITS.items() if record.get(column)}
        if (batch := values.pop("batch_size", None)) is not None:
            traits["batch_size"] = f"{batch:.15g}"
        given = {c: [math.nan if v is None else v] for c, v in values.items() if v is not None or _is_latency(c)}
        yield harness_benchmark(record["name"], traits, given, [record["accuracy"]] if "accuracy" in record else [])


def _is_numeric(column: str) -> bool:
    if is_known(column) or column == "batch_size":
        return True
    if re.match(r"(abs_latency|compilation_latency|dynamo_peak_mem)_?[(\[]", column):
        raise InputError(f"the column `{column}` has a unit that is not known. Use ns, us, ms, s, MB or GB.")
    return False


def _is_latency(column: str) -> bool:
    found = quantity_of(column)
    return found is not None and found[0] == LATENCY


def _read_counts(rows: Sequence[Row], delimiter: str) -> Iterator[SavedBenchmark]:
    """Reads `name,metric,value` rows. A file of expected results adds a margin, which becomes the threshold."""
    numbers = NumberParser(((f"line {line}", cell) for line, cells in rows for cell in cells[2:4]), delimiter)
    for line, cells in rows:
        found = [numbers.read(f"line {line}", cell) for cell in cells[2:]]
        if not cells[0] or not _is_count(cells) or found[0] is None or any(cells[len(_COUNTS_HEADER) :]):
            raise InputError(f"line {line}: expected {', '.join(_COUNTS_HEADER)}. Complete the line, or remove it.")
        margin = found[1] if len(found) > 1 else None
        if margin is not None and not 0 < margin < 1:
            raise InputError(f"line {line}: the margin {cells[3]!r} is not a fraction. Write it like 0.1.")
        benchmark = harness_benchmark(cells[0], {}, {cells[1]: [found[0]]}, [])
        yield replace(benchmark, measures={q: replace(m, threshold=margin) for q, m in benchmark.measures.items()})
