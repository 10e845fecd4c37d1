"""Splits a byte stream into lines in bounded memory, and finds the lines that contain given keywords."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

MAX_LINE_BYTES = 2000
EVERY_LINE = ""
_PARAGRAPH_LINES = 8
_STEP_HEADS = ("with:", "env:", "shell: ", "##[endgroup]")
_SCRIPT_COLOUR = "[36;1m"

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|\([A-Z])")
_PREFIXES = re.compile(
    r"(?:[^\t]*\t[^\t]*\t(?=\ufeff?\d{4}-))?"  # `gh run view --log`: the job and the step
    r"\ufeff?(?:\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]? ?)?"
    r"(?:#\d+ \d+\.\d+ )?"  # BuildKit
    r"(?:[\w.-]+[-_]\d+ +\| )?"  # Docker Compose
    r"(?:\[rank\d+\]: ?)?"
)


def blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup chunks into blocks of whole lines. A line that spans chunks is truncated to `MAX_LINE_BYTES`."""
    start = b""
    for chunk in chunks:
        whole, ended, rest = (start + chunk).rpartition(b"\n")
        if ended:
            yield whole + ended
        # Keep only the last redraw of a progress bar, which follows the last carriage return.
        start = rest[rest.rstrip(b"\r").rfind(b"\r") + 1 :][:MAX_LINE_BYTES]
    if start:
        yield start + b"\n"


def lines_with(block: bytes, words: Collection[str]) -> Iterator[tuple[int, int, str, tuple[str, ...]]]:
    """Yield (index, offset, clean text, matched words) for each line that contains one of these lower-case words."""
    lowered = block.lower()
    found: dict[int, list[str]] = defaultdict(list)
    for word in words:
        needle, at = word.encode(), 0
        while at < len(block) and (at := lowered.find(needle, at)) >= 0:
            found[lowered.rfind(b"\n", 0, at) + 1].append(word)
            at = lowered.index(b"\n", at) + 1
    index = counted = 0
    for start in sorted(found):
        index, counted = index + block.count(b"\n", counted, start), start
        yield index, start, clean(block[start : block.index(b"\n", start)]), tuple(found[start])


def last_paragraph(before: bytes) -> tuple[int, str] | None:
    """Return (lines back, text) for the first line of the last paragraph, or for its last line if it is long."""
    found: list[tuple[int, str]] = []
    for back, line in enumerate(map(clean, reversed(before.split(b"\n")[1:-1])), 1):
        if line.startswith("##[") or (found and not line):
            return (found[-1] if not line else found[0]) if found else None
        if line and not line.startswith("+"):
            found.append((back, line))
        if len(found) > _PARAGRAPH_LINES:
            break
    return found[0] if found else None


def opens_step(title: str, following: bytes) -> bool:
    """Return whether a `Run ...` group starts a step, by the next line. A script can print such a group too."""
    line = clean(following)
    return line == title or line.startswith(_STEP_HEADS) or _SCRIPT_COLOUR in _visible(following)


def _visible(line: bytes) -> str:
    return line.rstrip(b"\r").rpartition(b"\r")[2][:MAX_LINE_BYTES].decode(errors="replace")


def clean(line: bytes) -> str:
    """Decode a line, and strip its colours and its prefixes, such as the timestamp."""
    text = _visible(line)
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    return _PREFIXES.sub("", text, count=1).strip()
