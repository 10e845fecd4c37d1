"""Writes plain text to a terminal or a pipe, leaving commands and paths unwrapped."""

import textwrap
from collections.abc import Collection, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from drperf.bot.report.escape import for_terminal, one_line, printable
from drperf.bot.report.remarks import Remark

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Screen:
    """A console wrapper that never interprets text as markup, escape codes or workflow commands."""

    def __init__(self, console: Console) -> None:
        self._console = console

    def blank(self) -> None:
        self._console.print()

    def prose(self, text: str, indent: int = 0, style: str = "") -> None:
        """Print text, wrapping only between words."""
        lines = textwrap.wrap(
            one_line(text),
            max(self._console.width, 40),
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + 2),
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in lines:
            self._print(line, style)

    def verbatim(self, text: str, indent: int = 0, style: str = "") -> None:
        """Print text without wrapping, for commands, paths and code."""
        for line in printable(text).split("\n"):
            self._print(" " * indent + line, style)

    def diff(self, text: str, indent: int = 0) -> None:
        for line in text.splitlines():
            self.verbatim(line, indent, _DIFF_STYLES.get(line[:1], "dim"))

    def remarks(self, remarks: Sequence[Remark], indent: int) -> None:
        for remark in remarks:
            self.prose(remark.cause, indent, "green" if remark.is_good_news else "bold")
            if remark.place:
                self.verbatim(
                    f"{one_line(remark.place)}: {one_line(remark.source or '')}".removesuffix(": "), indent + 2, "cyan"
                )
            for note in remark.notes:
                self.prose(note, indent + 2)
            self.diff(remark.patch or "", indent + 4)
            if remark.config:
                self.verbatim(remark.config, indent + 4, "green")

    def table(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], words: int = 1, failed: Collection[int] = ()
    ) -> None:
        """Print a table with `words` left-aligned columns. If it is too wide, the first column gets its own lines."""
        cells = [[one_line(cell) for cell in row] for row in (header, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        available = self._console.width
        stacked = sum(widths) + 2 * len(widths) - 2 > available
        gap = " " if stacked and sum(widths[1:]) + 2 * len(widths[1:]) > available else "  "
        for index, row in enumerate(cells):
            pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            padded = [cell + pads[at] if at < words else pads[at] + cell for at, cell in enumerate(row)]
            if stacked and index and (index == 1 or row[0] != cells[index - 1][0]):
                self._print(row[0], "")
            line = gap.join(["", *padded[1:]] if stacked else padded).rstrip()
            self._print(line, "bold" if not index else "red" if index - 1 in failed else "")

    def _print(self, line: str, style: str) -> None:
        self._console.print(Text(for_terminal(line), style), soft_wrap=True)
