"""Numbers as spreadsheets write them. Whether a comma is the decimal mark is decided for the file, never guessed."""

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


class Numbers:
    """`cells` are all of a table's numbers, each with where it is."""

    def __init__(self, cells: Iterable[tuple[str, str]], delimiter: str) -> None:
        self._shown: dict[str, str] = {}
        for where, text in cells:
            if len(marks := _marks(_bare(text))) == 1:
                self._shown.setdefault(marks[0], f"{text!r} at {where}")
        if len(self._shown) == 2:
            raise InputError(
                f"it has both decimal points ({self._shown['.']}) and decimal commas ({self._shown[',']}). "
                "Use one of them throughout."
            )
        self._delimiter = delimiter

    def read(self, where: str, text: str) -> float | None:
        """None for an empty cell."""
        bare = _bare(text)
        if bare in _BLANK:
            return None
        if bare.lstrip("+-") in ("nan", "inf"):
            return math.nan
        marks = _marks(bare)
        if not marks:
            raise InputError(f"{where}: {text[:60]!r} is not a number. Write it like 12.5, with no unit.")
        if re.fullmatch(r"[-+]?\d+(\.\d{3}){2,}", bare):
            raise InputError(f"{where}: {text!r} looks like a decimal that a spreadsheet regrouped. Use the original.")
        if not self._shown and ("," in bare or ("." in bare and self._delimiter == ";")):
            raise InputError(
                f"{where}: {text!r} could be a decimal or thousands. Save the file with commas between the columns, "
                "decimal points and no thousands separators."
            )
        if "," in self._shown:
            return float(bare.replace(".", "").replace(",", "."))
        return float(bare.replace(",", ""))


def _bare(text: str) -> str:
    return _SPACING.sub("", text.strip().lower().replace("\N{MINUS SIGN}", "-")).removesuffix("x")


def _marks(bare: str) -> list[str]:
    """The decimal marks under which it is a number."""
    return [mark for mark, form in _FORMS.items() if form.fullmatch(bare)]
