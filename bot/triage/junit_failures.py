"""Finds the failed and the flaky tests of a JUnit XML report."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from drperf.bot.model.ci_jobs import LogFailure, LogSummary
from drperf.bot.model.triage_config import OwnRule
from drperf.bot.triage.junit import FAILURES, RETRIES, CaseMark, JunitEntry, ReportParser, ReportSuite
from drperf.bot.triage.log import SHOWN_CHARACTERS, compile_rule, normalise_message
from drperf.bot.triage.rules import LogRule
from drperf.bot.triage.steps import MAX_FAILURES
from drperf.perf.patterns import TooSlow

MAX_MARKS = 20_000  # counting those that repeat another, or that a rule ignores

_RULE = "junit"
_COLOURS = re.compile(r"#x1B\[[0-9;]*m")
_GTEST_LOCATION = re.compile(r"\A(?:\S+\.\w+(?::\d+|\(\d+\))|unknown file)\n")
_JAVA_FRAME = re.compile(r"\n[ \t]*at \S+\(")
_PYTEST_ERROR = re.compile(r"^E +(\S.*)", re.MULTILINE)
_PYTORCH_COUNT = re.compile(r'"num_(red|green)": (\d{1,9})')
_UNLISTED = "the report counts failures, but lists no test that failed"


class ReportSummary(LogSummary):
    """A report's failures in its own order. Tests that passed on a rerun are `flaky`, and are not failures."""

    flaky: tuple[LogFailure, ...] = ()


@dataclass(slots=True)
class _Attempts:
    """What the entries of one test show so far: its failures since its last pass, and an earlier failed attempt."""

    failures: list[CaseMark] = field(default_factory=list)
    retried: CaseMark | None = None
    passed: bool = False

    def add(self, entry: JunitEntry) -> None:
        marks = list(map(_unmask_skip, entry.marks))
        failures = [mark for mark in marks if mark.tag in FAILURES]
        self.retried = self.retried or next((mark for mark in marks if mark.tag in RETRIES), None)
        if failures:
            self.failures += failures
        elif not any(mark.tag == "skipped" for mark in marks):
            if self.failures:
                self.retried, self.failures = self.retried or self.failures[0], []
            elif self.passed and entry.suite.name == "pytest" and not self.retried:
                # pytest-rerunfailures leaves an entry with no mark for each attempt that failed.
                self.retried = CaseMark("rerun", entry.line_number, "it was run again; the report does not say why", "")
            self.passed = True


def _unmask_skip(mark: CaseMark) -> CaseMark:
    """Return the failure or retry behind a skip in which PyTorch counts a test's failed and passed runs."""
    counts = {colour: int(count) for colour, count in _PYTORCH_COUNT.findall(mark.message)}
    red, green = counts.get("red", 0), counts.get("green", 0)
    if mark.tag != "skipped" or not red:
        return mark
    return replace(mark, tag="rerun" if green else "failure", message=f"failed {red} of {red + green} runs", type="")


def read_report(chunks: Iterable[bytes], config_rules: Sequence[OwnRule] = ()) -> ReportSummary:
    """Return a report's failures. `config_rules` are tried on each one's line; if one times out, the rest are lost."""
    parser = ReportParser()
    tests: dict[tuple[str, ReportSuite, str], _Attempts] = {}
    for entry in parser.entries(chunks):
        tests.setdefault((_test_name(entry), entry.suite, entry.file), _Attempts()).add(entry)
    failed = [(name, mark) for (name, *_), test in tests.items() for mark in test.failures]
    retried = [(name, test.retried) for (name, *_), test in tests.items() if test.retried and not test.failures]
    rules = tuple(map(compile_rule, config_rules))
    (failures, all_failures), (flaky, all_flaky) = (
        _describe(failed, "FAILED", rules),
        _describe(retried, "FLAKY", rules),
    )
    explained = bool(failures)
    if parser.counts_failures and not failed and not retried:
        failures = (LogFailure(line=_UNLISTED, signature=_UNLISTED, generic=True, rule=_RULE, line_number=1),)
    return ReportSummary(failures=failures, flaky=flaky, complete=all_failures and all_flaky, explained=explained)


def _describe(
    marks: Sequence[tuple[str, CaseMark]], word: str, rules: Sequence[LogRule]
) -> tuple[tuple[LogFailure, ...], bool]:
    """Return the distinct failures within the limit, and whether those are all."""
    found: dict[str, LogFailure] = {}
    try:
        for failure in _failures(marks[:MAX_MARKS], word, rules):
            if len(found) == MAX_FAILURES and failure.signature not in found:
                return tuple(found.values()), False
            found.setdefault(failure.signature, failure)
    except TooSlow:
        return tuple(found.values()), False
    return tuple(found.values()), len(marks) <= MAX_MARKS


def _failures(marks: Sequence[tuple[str, CaseMark]], word: str, rules: Sequence[LogRule]) -> Iterator[LogFailure]:
    for name, mark in marks:
        message = _message(mark)
        line = f"{word} {name} - {message}" if message else f"{word} {name}"
        signature = ": ".join(filter(None, (name, normalise_message(message))))
        rule, match = next(((rule, match) for rule in rules if (match := rule.pattern.search(line))), (None, None))
        if rule and rule.rank is None:
            continue
        if match and any(match.groups()):
            signature = " ".join(filter(None, match.groups()))
        yield LogFailure(
            line=line[:SHOWN_CHARACTERS],
            signature=signature,
            infrastructure=bool(rule and rule.infrastructure),
            rule=rule.name if rule else _RULE,
            line_number=mark.line_number,
        )


def _test_name(entry: JunitEntry) -> str:
    """Return pytest's `file.py::Class::test` where the report names a Python file, and otherwise `class.test`."""
    if entry.file.endswith(".py"):
        module = re.split(r"[/\\]", entry.file.removesuffix(".py"))[-1]
        inner = f".{entry.classname}.".rpartition(f".{module}.")[2].strip(".")
        return "::".join(filter(None, (entry.file, inner, entry.name)))
    return ".".join(filter(None, (entry.classname, entry.name))) or entry.suite.name or "(unnamed)"


def _message(mark: CaseMark) -> str:
    """Return the first paragraph of the error on one line, with its type and without its place in the source."""
    text = _JAVA_FRAME.split(mark.message or mark.head, maxsplit=1)[0]
    if mark.message in ("", "collection failure") and (errors := _PYTEST_ERROR.findall(_COLOURS.sub("", mark.tail))):
        text = errors[-1]
    text = _GTEST_LOCATION.sub("", _COLOURS.sub("", text)).strip()
    text = " ".join(text.partition("\n\n")[0].split())
    is_exception = re.search(r"(Error|Exception|Failure)$", mark.type) and mark.type not in text
    return ": ".join(filter(None, (mark.type, text))) if is_exception else text
