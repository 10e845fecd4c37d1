"""Parses numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

from drperf.perf.errors import InputError

_BLANK = {"", "-", "–", "—", "n/a", "#n/a", "na", "none", "null"}
_SPACING = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'’](?=\d{3}(?!\d))")
_FORMS = {
    mark: re.compile(rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\{other}\d{{3}})+)(?:\{mark}\d*)?|\{mark}\d+)(?:e[-+]?\d+)?")
    for mark, other in ((".", ","), (",", "."))
}


class NumberParser:
    """Infers one decimal mark from all of a table's `(location, text)` cells, and refuses an ambiguous number."""

    def __init__(self, cells: Iterable[tuple[str, str]], delimiter: str) -> None:
        self._examples: dict[str, str] = {}
        for where, text in cells:
            if len(marks := _possible_marks(_normalize(text))) == 1:
                self._examples.setdefault(marks[0], f"{text!r} at {where}")
        if len(self._examples) == 2:
            raise InputError(
                f"it has both decimal points ({self._examples['.']}) and decimal commas ({self._examples[',']}). "
                "Use one of them throughout."
            )
        self._delimiter = delimiter

    def read(self, where: str, text: str) -> float | None:
        """The cell's number, or None if it is blank."""
        number = _normalize(text)
        if number in _BLANK:
            return None
        if number.lstrip("+-") in ("nan", "inf"):
            return math.nan
        marks = _possible_marks(number)
        if not marks:
            raise InputError(f"{where}: {text[:60]!r} is not a number. Write it like 12.5, with no unit.")
        if re.fullmatch(r"[-+]?\d+(\.\d{3}){2,}", number):
            raise InputError(f"{where}: {text!r} looks like a decimal that a spreadsheet regrouped. Use the original.")
        if not self._examples and ("," in number or ("." in number and self._delimiter == ";")):
            raise InputError(
                f"{where}: {text!r} could be a decimal or thousands. Save the file with commas between the columns, "
                "decimal points and no thousands separators."
            )
        if "," in self._examples:
            return float(number.replace(".", "").replace(",", "."))
        return float(number.replace(",", ""))


def _normalize(text: str) -> str:
    return _SPACING.sub("", text.strip().lower().replace("\N{MINUS SIGN}", "-")).removesuffix("x")


def _possible_marks(number: str) -> list[str]:
    """The decimal marks with which the text parses as a number."""
    return [mark for mark, form in _FORMS.items() if form.fullmatch(number)]
