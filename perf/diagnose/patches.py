"""Edits as insertions into the original text, so that any number of them can be combined or taken back."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from drperf.perf.model.diagnosis import EditedFile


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


def patches_of(files: Mapping[str, EditedFile], context: int = 3) -> dict[str, str]:
    """A patch for each installed package that is edited, and under "" one for the repository."""
    found: dict[str, str] = defaultdict(str)
    for file, own in sorted(files.items()):
        package = re.sub(r"\W", "_", file.lstrip("/").partition("/")[0].removesuffix(".py"))
        new = edited(own.text, (Insertion(file, *each) for each in own.insertions))
        found[package if own.is_installed else ""] += unified_diff(file, own.text, new, context)
    return dict(found)
