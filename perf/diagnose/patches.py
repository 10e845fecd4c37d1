"""Edits as insertions into the original text, so that any number of them can be combined or taken back."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple


class Insertion(NamedTuple):
    """Text to add at a character's offset. Those at one offset are added by `order`."""

    file: str
    offset: int
    order: int
    text: str


def lines_of(text: str) -> list[str]:
    """Split after each newline. `str.splitlines` also splits at form feeds, which Python and git do not."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def edited(text: str, insertions: Iterable[Insertion]) -> str:
    for each in sorted(set(insertions), reverse=True):
        text = text[: each.offset] + each.text + text[each.offset :]
    return text


def original_line(text: str, insertions: Iterable[Insertion], line: int) -> int:
    """The line of `text` that became this line of the edited text. An added line counts as the one after it."""
    added = 0
    for each in sorted(set(insertions)):
        at = text.count("\n", 0, each.offset) + 1
        if line < at + added:
            break
        added += each.text.count("\n")
        line = max(line, at + added)
    return line - added


def unified_diff(file: str, old: str, new: str, context: int = 3) -> str:
    """A diff that `git apply` takes."""
    ending = "\t" if " " in file else ""  # git's mark for the end of a name with a space
    lines = difflib.unified_diff(lines_of(old), lines_of(new), f"a/{file}{ending}", f"b/{file}{ending}", n=context)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def merged_patch(patches: Iterable[str]) -> str:
    """One patch with the hunks of all, each once. Of hunks that overlap and differ, the first is kept."""
    files: dict[str, dict[range, str]] = {}
    for patch in patches:
        for header, hunks in re.findall(
            r"^(--- a/.*\n\+\+\+ b/.*\n)((?:@@ .*\n(?:(?!--- a/)[-+ \\].*\n)*)+)", patch, re.M
        ):
            kept = files.setdefault(header, {})
            for start, count, body in re.findall(r"^@@ -(\d+)(?:,(\d+))? .*\n((?:[-+ \\].*\n)*)", hunks, re.M):
                lines = range(int(start), int(start) + int(count or 1))
                if not any(lines.start < other.stop and other.start < lines.stop for other in kept):
                    kept[lines] = body
    return "".join(header + _renumbered(hunks) for header, hunks in sorted(files.items()))


def _renumbered(hunks: dict[range, str]) -> str:
    text, added = "", 0
    for lines, body in sorted(hunks.items(), key=lambda item: item[0].start):
        count = sum(line[0] in "+ " for line in lines_of(body))
        text += f"@@ -{lines.start},{len(lines)} +{lines.start + added},{count} @@\n{body}"
        added += count - len(lines)
    return text
