"""Parses a JUnit XML report into its test cases, as a stream and within limits."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.parsers import expat

from drperf.perf.errors import InputError

MAX_REPORT_BYTES = 256 * 2**20
MAX_TAG_BYTES = 8 * 2**20  # the parser scans an unfinished tag again for each chunk
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100
KEPT_CHARACTERS = 2000

FAILURES = ("failure", "error")
# Attempts that failed and were repeated: PyTorch's, then Surefire's before a pass, and Surefire's in a failed test.
RETRIES = ("rerun", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
_SUITES = ("testsuites", "testsuite")
# XML forbids control characters, which some writers copy from a test's output anyway.
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\x1b"))


@dataclass(slots=True)
class CaseMark:
    """A failure, retry or skip of a test case. `head` and `tail` are the two ends of its text."""

    tag: str
    line_number: int
    message: str
    type: str
    head: str = ""
    tail: str = ""


class ReportSuite(NamedTuple):
    """A `<testsuite>`. Its number tells apart suites of one name, as in a report merged from several jobs."""

    name: str
    number: int


@dataclass(slots=True)
class JunitEntry:
    """A `<testcase>`, or a suite that failed outside of any. A test that was run again may have several."""

    suite: ReportSuite
    line_number: int
    name: str = ""
    classname: str = ""
    file: str = ""
    marks: list[CaseMark] = field(default_factory=list)


class ReportParser:
    """Parses one report. Afterwards, `counts_failures` says whether any suite's totals include a failure."""

    def __init__(self) -> None:
        self.counts_failures = False
        self._expat = expat.ParserCreate("utf-8")
        self._expat.buffer_text = True
        self._expat.StartDoctypeDeclHandler = self._doctype
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._text
        self._open: list[str] = []
        self._suites = [ReportSuite("", 0)]
        self._entry: JunitEntry | None = None
        self._mark: CaseMark | None = None
        self._done: list[JunitEntry] = []
        self._elements = self._blank_lines = 0

    def entries(self, chunks: Iterable[bytes]) -> Iterator[JunitEntry]:
        """Yield the entries of UTF-8 text, in the report's order."""
        size = 0
        for chunk in chunks:
            if not size:
                # Nothing may precede the XML declaration, but a pasted report often has blank lines there.
                self._blank_lines += chunk[: len(chunk) - len(chunk.lstrip())].count(b"\n")
                chunk = chunk.lstrip()
            chunk = chunk.translate(None, _CONTROLS).replace(b"\x1b", b"#x1B")
            if (size := size + len(chunk)) > MAX_REPORT_BYTES:
                raise InputError(f"is larger than {MAX_REPORT_BYTES >> 20} MB. Leave the tests' output out of it.")
            yield from self._feed(chunk, last=False)
            if size - self._expat.CurrentByteIndex > MAX_TAG_BYTES:
                raise InputError(f"line {self._line}: has a tag of over {MAX_TAG_BYTES >> 20} MB. Shorten its message.")
        yield from self._feed(b"", last=True)

    @property
    def _line(self) -> int:
        return self._expat.CurrentLineNumber + self._blank_lines

    def _feed(self, chunk: bytes, last: bool) -> list[JunitEntry]:
        try:
            self._expat.Parse(chunk, last)
        except expat.ExpatError as error:
            advice = "Give the report as it was written."
            if last:
                advice = "It ends too early: was the run killed while writing it?"
            elif self._elements and not self._open:
                advice = "Give each report as a file of its own."
            line = error.lineno + self._blank_lines
            raise InputError(f"is not valid XML at line {line}: {expat.ErrorString(error.code)}. {advice}") from None
        done, self._done = self._done, []
        return done

    def _doctype(self, _name: str, _system: str | None, _public: str | None, has_declarations: int) -> None:
        # Entities and default attributes can expand without bound. The parser never opens an external DTD.
        if has_declarations:
            raise InputError(f"line {self._line}: its DOCTYPE declares entities or other markup. Remove the DOCTYPE.")

    def _start(self, tag: str, attributes: Mapping[str, str]) -> None:
        def text(name: str) -> str:
            return attributes.get(name, "").strip()[:KEPT_CHARACTERS]

        self._elements += 1
        if self._elements > MAX_ELEMENTS or len(self._open) >= MAX_DEPTH:
            raise InputError(f"has over {MAX_ELEMENTS:,} elements or {MAX_DEPTH} levels. Split it into several files.")
        if not self._open and tag not in _SUITES:
            raise InputError(f"is XML, but not JUnit's: it starts with <{tag[:60]}>, not <testsuites> or <testsuite>.")
        parent = self._open[-1] if self._open else None
        self._open.append(tag)
        suite = self._suites[-1]
        if tag in _SUITES:
            self._suites.append(ReportSuite(text("name") or suite.name, self._elements))
            self.counts_failures |= any(text(total).lstrip("0").isdecimal() for total in ("failures", "errors"))
        elif tag == "testcase":
            self._entry = JunitEntry(suite, self._line, text("name"), text("classname"), text("file"))
        elif tag in (*FAILURES, *RETRIES, "skipped") and parent == "testcase" and self._entry:
            self._mark = CaseMark(tag, self._line, text("message"), text("type"))
            self._entry.marks.append(self._mark)
        elif tag in FAILURES and parent in _SUITES:
            self._mark = CaseMark(tag, self._line, text("message"), text("type"))
            self._entry = JunitEntry(suite, self._line, marks=[self._mark])

    def _end(self, tag: str) -> None:
        self._open.pop()
        if self._mark and tag == self._mark.tag:
            self._mark = None
        if tag in _SUITES:
            self._suites.pop()
        elif self._entry and (tag == "testcase" or self._open[-1] in _SUITES):
            self._done.append(self._entry)
            self._entry = None

    def _text(self, text: str) -> None:
        if (mark := self._mark) and self._open[-1] in (mark.tag, "stackTrace"):
            mark.head = (mark.head + text).lstrip()[:KEPT_CHARACTERS]
            mark.tail = (mark.tail + text)[-KEPT_CHARACTERS:]
