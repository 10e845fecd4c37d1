"""Reads the sizes of real requests from a CSV or JSON Lines file."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from drperf.perf.errors import InputError
from drperf.perf.formats.limits import MAX_CSV_CHARACTERS, require_small_json
from drperf.perf.formats.pytorch_csv import csv_rows
from drperf.perf.formats.read import parse_documents, read_text
from drperf.perf.model.traffic import Request
from drperf.perf.spelling import nearest, suggestion

Record = tuple[str, Mapping[str, object]]
_REMARK = re.compile(r"^(?:```|# |//).*", re.MULTILINE)
_WHOLE = re.compile(r"(\d{1,9})(?:[.,]0{1,2})?")


def read_requests(path: Path, sizes: Collection[str]) -> Iterator[Request]:
    """Yields each request's values of those `sizes` that the file has. Its other columns are ignored."""
    text = read_text(path)
    if len(text) > MAX_CSV_CHARACTERS:
        raise InputError(f"is larger than {MAX_CSV_CHARACTERS >> 20} MB. Keep fewer requests.")
    text = _REMARK.sub("", text)
    names = {name.lower(): name for name in sizes}
    records = _json_records(text) if text.lstrip().startswith(("{", "[")) else _csv_records(text, names)
    columns: list[str] = []
    for where, record in records:
        columns = columns or _columns(list(record), names)
        if late := next((name for name in names if name in record and name not in columns), None):
            raise InputError(f"{where} has `{late}`, and the first has not. Give every request the same sizes.")
        yield {names[name]: _whole(record.get(name), f"{where}, `{name}`") for name in columns}
    if not columns:
        raise InputError("has no requests.")


def _columns(found: list[str], names: Mapping[str, str]) -> list[str]:
    """Returns the sizes that the file has. To ignore a column that nearly names one would replay other traffic."""
    if not (columns := [name for name in names if name in found]):
        raise _no_size(found, names)
    others = [each for each in found if each not in names]
    for name in names.keys() - columns:
        if meant := next((each for each in others if name in re.split(r"[\W_]", each)), nearest(name, others, 0.75)):
            raise InputError(f"has `{meant[:60]}` and no `{names[name]}`. Rename it, or if it is no size, remove it.")
    return columns


def _json_records(text: str) -> Iterator[Record]:
    require_small_json(text)
    for number, document in enumerate(parse_documents(text), 1):
        if not isinstance(document, dict):
            raise InputError(f'request {number} is not an object. Write it like {{"batch": 4, "seq": 128}}.')
        yield f"request {number}", document


def _csv_records(text: str, names: Mapping[str, str]) -> Iterator[Record]:
    """Yields the rows under the first line that names a size. The delimiter is the one that splits that line most."""
    headers = [
        (-found[0], len(found[1]), delimiter)
        for delimiter in "|\t;,"
        if (found := next((row for row in csv_rows(text, delimiter) if names.keys() & map(str.lower, row[1])), None))
    ]
    if not headers:
        raise _no_size(next(csv_rows(text, ","), (0, []))[1], names) if text.strip() else InputError("is empty.")
    start, _, delimiter = max(headers, key=lambda each: (each[0], each[1], each[2] == ","))
    (_, cells), *rows = (row for row in csv_rows(text, delimiter) if row[0] >= -start)
    header = [cell.lower() for cell in cells]
    if twice := next((name for name in names if header.count(name) > 1), None):
        raise InputError(f"has the column `{twice}` twice. Keep one of them.")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"line {line} has {len(cells)} values, and the header {len(header)}.")
        if [cell.lower() for cell in cells] != header:  # joined files repeat it
            yield f"line {line}", dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def _no_size(found: list[str], names: Mapping[str, str]) -> InputError:
    hint = suggestion(found[0][:60] if found else "", list(names.values()))
    return InputError(
        f"has no column that is a size of this case. Name them in a header, or give it `traffic: null`. {hint}"
    )


def _whole(value: object, where: str) -> int:
    if found := _WHOLE.fullmatch(str(value).strip()):
        return int(found[1])
    if value in (None, ""):
        raise InputError(f"{where} has no value.")
    raise InputError(f"{where}: {str(value)[:40]!r} is not a size. Write it like 1024, with no separator.")
