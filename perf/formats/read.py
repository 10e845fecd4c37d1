"""Reads a result file, detecting its format from its content."""

import gzip
import io
import json
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ValidationError

from drperf.perf.errors import InputError
from drperf.perf.formats.asv import is_asv_index, read_asv
from drperf.perf.formats.google_benchmark import read_google_benchmark
from drperf.perf.formats.limits import MAX_CSV_CHARACTERS, MAX_JSON_OBJECTS, require_few_results, require_small_json
from drperf.perf.formats.native import saved_of
from drperf.perf.formats.pyperf import read_pyperf
from drperf.perf.formats.pytest_benchmark import read_pytest_benchmark
from drperf.perf.formats.pytorch_csv import read_csv
from drperf.perf.formats.pytorch_v3 import read_v3
from drperf.perf.formats.saved import SavedResults
from drperf.perf.model.results import Results
from drperf.perf.value import first_error

MAX_BYTES = 256 * 2**20
_FORMATS = (
    "Dr. Perf's JSON, PyTorch's performance, accuracy or operator CSV or v3 JSON, "
    "or the JSON of pytest-benchmark, pyperf, Google Benchmark or asv"
)
# Joined files have a byte-order mark in the middle, terminals leave colours, and DOS tools end a file with Ctrl-Z.
_INVISIBLE = re.compile(r"[\ufeff\u200b\x1a]|\x1b\[[0-9;]*m")
# Valid escapes are matched first, so that the group captures only NULs and lone surrogates.
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(u0000|ud[89a-f]\w\w))", re.IGNORECASE)
_SPACE = re.compile(r"\s*")


def read_saved(path: Path, source: str | None = None) -> SavedResults:
    """Reads a file of any supported format. `source` names it in error messages."""
    try:
        saved = _parse(read_text(path))
        if not saved.benchmarks and saved.kind != "drperf":
            raise InputError("holds no results.")
        require_few_results(len(saved.benchmarks))
    except InputError as error:
        raise InputError(f"{source or path}: {error}") from None
    return saved


def read_results(path: Path) -> Results:
    """Reads Dr. Perf's own result file whole, with all its trees and rounds."""
    try:
        text = read_text(path)
        require_small_json(text)
        return _parse_results(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if content.startswith(b"\x1f\x8b") and len(content) <= MAX_BYTES:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES >> 20} MB. Save fewer benchmarks, or no raw timings.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("is a workbook or an archive. Save the sheet as CSV, or unpack the archive.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"line {line} is not {error.encoding.upper()} text. Save the file as UTF-8.") from None
    del content  # the text may take four times as much, and is copied below
    if sys.getsizeof(text) > 2 * MAX_BYTES:
        raise InputError(f"has emoji or rare characters, and so may have {MAX_BYTES >> 21} MB at most. Save less.")
    if "\0" in text:
        raise InputError("is binary, or mixes UTF-16 with other text. Save the file as UTF-8.")
    text = _INVISIBLE.sub("", text)
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", text)


def _parse(text: str) -> SavedResults:
    if not text or text.isspace():
        raise InputError("is empty.")
    if re.match(r"\s*(\{|\[\s*[{\]])", text):
        return _from_json(text)
    if len(text) > MAX_CSV_CHARACTERS:
        raise InputError(f"is not JSON, and a CSV may have {MAX_CSV_CHARACTERS >> 20} MB at most. Keep fewer runs.")
    if saved := read_csv(text):
        return saved
    if text.startswith("version https://git-lfs"):
        raise InputError("is a Git LFS pointer. Run `git lfs pull`.")
    if start := re.search(r'^[ \t]*+\[?\s?\{\s*+"', text, re.MULTILINE):
        raise InputError(f"has text above its JSON, which starts on line {text.count(chr(10), 0, start.start()) + 1}.")
    if re.search(r"^(name,iterations,real_time|Benchmark +Time +CPU)", text, re.MULTILINE):
        raise InputError("is Google Benchmark's table or CSV. Write its JSON, with `--benchmark_out=FILE`.")
    raise InputError(
        f"is not {_FORMATS}. A CSV needs a header with `name`, and `abs_latency`, `speedup` or `accuracy`; "
        "or with `Case Name` and `Execution Time`."
    )


def _from_json(text: str) -> SavedResults:
    require_small_json(text)
    documents = parse_documents(text)
    first = next((document for document in documents if isinstance(document, dict) and document), {})
    if "format" in first and "outcome" in first:
        del documents, first  # or they would be in memory twice
        return saved_of(_parse_results(text))
    if half := next((found for found in _ESCAPE.finditer(text) if found[1]), None):
        line = text.count("\n", 0, half.start()) + 1
        raise InputError(f"line {line} has {half[0]}, which is a NUL or half of a surrogate pair. Remove it.")
    tests = first.get("benchmarks")
    read: Callable[[Sequence[object]], SavedResults]
    test = tests[0] if isinstance(tests, list) and tests and isinstance(tests[0], dict) else {}
    if "runs" in test:
        name, read = "pyperf JSON", read_pyperf
    elif "benchmarks" in first and ("context" in first or test.keys() & {"real_time", "run_type"}):
        name, read = "Google Benchmark's JSON", read_google_benchmark
    elif {"commit_hash", "results"} <= first.keys() or "result_columns" in first or is_asv_index(first):
        name, read = "asv's results", read_asv
        del documents, first
        documents = parse_documents(text, keep_case=True)  # its keys are the benchmarks' names
    elif "benchmarks" in first:
        name, read = "pytest-benchmark JSON", read_pytest_benchmark
    elif not documents or first.keys() & {"metric", "benchmark", "model", "repo"}:
        name, read = "benchmark v3 JSON", read_v3
    else:
        raise InputError(f"is JSON, but not {_FORMATS}.")
    try:
        return read(documents)
    except ValidationError as error:
        raise InputError(f"looks like {name}, but is not complete or not valid ({first_error(error)}).") from None


def _parse_results(text: str) -> Results:
    try:
        return Results.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"is not a result file of format 1 ({first_error(error)}). "
            "Write one with `--json FILE` of `run` or `compare`."
        ) from None


def parse_documents(text: str, keep_case: bool = False) -> list[object]:
    """Parses one JSON value, JSON Lines, or a mixture of lines and arrays."""
    decoder = json.JSONDecoder(object_pairs_hook=None if keep_case else _lowercase_keys)
    documents: list[object] = []
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            cut = " It ends too early: was it copied whole?" if error.pos >= len(text.rstrip()) else ""
            raise InputError(
                f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}.{cut}"
            ) from None
        except (RecursionError, ValueError):
            raise InputError("is nested too deeply, or has a number that is too long.") from None
        documents += value if isinstance(value, list) else [value]
        if len(documents) > MAX_JSON_OBJECTS:
            raise InputError(f"has over {MAX_JSON_OBJECTS:,} records. Save fewer benchmarks.")
    return documents


def _lowercase_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    given = dict(pairs)
    if "real_time" in given and "cpu_time" in given:
        # Google Benchmark appends a user's counters to its own keys, even one named `threads` or `Name`.
        return {key.strip().lower(): value for key, value in reversed(pairs)}
    if len(given) < len(pairs):
        keys = [key for key, _ in pairs]
        twice = next(key for key, kept in zip(keys, [*given, None], strict=False) if key != kept)
        raise InputError(f"has the key `{twice[:60]}` twice in one object. Keep one of them.")
    return {key.strip().lower(): value for key, value in pairs}
