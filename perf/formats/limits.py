"""Size limits for result files. Once parsed, a cell or an object takes up to a hundred times its bytes."""

import re
from collections.abc import Iterator

from drperf.perf.errors import InputError

MAX_CSV_CHARACTERS = 16 * 2**20
MAX_CSV_ROWS = 100_000
MAX_CSV_CELLS = 2_000_000
MAX_JSON_OBJECTS = 500_000
MAX_JSON_VALUES = 8_000_000
MAX_RESULTS = 20_000

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def require_few_results(count: int) -> None:
    if count > MAX_RESULTS:
        raise InputError(f"has over {MAX_RESULTS:,} benchmarks. Split it into several files.")


def require_small_json(text: str) -> None:
    """Refuses JSON with too many values, by counting commas and brackets outside strings instead of parsing."""
    if sum(map(text.count, "{[,")) <= MAX_JSON_VALUES and text.count("{") <= MAX_JSON_OBJECTS:
        return
    objects = values = 0
    for start, end in _between_strings(text):
        opened = text.count("{", start, end)
        objects += opened
        values += opened + text.count("[", start, end) + text.count(",", start, end)
        if objects > MAX_JSON_OBJECTS or values > MAX_JSON_VALUES:
            raise InputError(
                f"has over {MAX_JSON_OBJECTS:,} JSON objects or {MAX_JSON_VALUES:,} values. "
                "Save fewer benchmarks, or no raw timings."
            )


def _between_strings(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for string in _STRING.finditer(text):
        yield start, string.start()
        start = string.end()
    yield start, len(text)
