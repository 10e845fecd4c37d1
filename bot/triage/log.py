"""Finds every failure in a CI log, in one pass and in bounded memory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from drperf.bot.model.ci_jobs import LogFailure, LogSummary
from drperf.bot.model.triage_config import OwnRule
from drperf.bot.triage.lines import EVERY_LINE, blocks, clean, last_paragraph, lines_with, opens_step
from drperf.bot.triage.rules import ANNOTATION, LAST_WORDS, RULES, LogRule, Rank
from drperf.bot.triage.steps import ERROR_MARK, MAX_FAILURES, Hit, Hits, Steps
from drperf.perf.judge.signature import normalise
from drperf.perf.patterns import Expression, TooSlow

MAX_LOG_BYTES = 2**30
MAX_GENERIC = 20
SHOWN_CHARACTERS = 500

_MARK = "##["
_STEP_MARK = "##[group]Run "
_LOCATION_MARK = "--> "
_RUFF_CODE = re.compile(r"[A-Z]+\d{2,4} ")
_LOOK_BACK_BYTES = 4000
_STALE_CAUSE_LINES = 100
_WORDS = tuple(dict.fromkeys([_MARK, _LOCATION_MARK, *(word for rule in RULES for word in rule.words)]))
# Within this many lines of a service's failure, tools report their own errors about it.
_OUTAGE_LINES = 30
_NEVER_CAUSED_BY_OUTAGE = ("python", "pytest", "crash", "ninja")
_FOLDERS = re.compile(r"(?<![\w.~+@=-])(?:[\w.~+@=-]*[/\\])+(?=[\w.-])")
_DECIMALS = re.compile(r"(?<=\d\.\d)\d+")
_SOURCE_FILE = re.compile(r"\.(?:py|cpp|cu|h|so)\b(?::\d+)*")


def read_log(chunks: Iterable[bytes], config_rules: Sequence[OwnRule] = ()) -> LogSummary:
    """Return a log's failures. `config_rules` are tried first; if one times out, the scan stops early."""
    steps, size = Steps(), 0

    def within_limit() -> Iterator[bytes]:
        nonlocal size
        for chunk in chunks:
            size += len(chunk)
            if size > MAX_LOG_BYTES:
                return
            yield chunk

    try:
        _scan(blocks(within_limit()), tuple(map(compile_rule, config_rules)), steps)
        complete = size <= MAX_LOG_BYTES
    except TooSlow:
        complete = False
    steps.end()
    return _summarise(steps, complete)


def _scan(log: Iterable[bytes], custom_rules: tuple[LogRule, ...], steps: Steps) -> None:
    words = (*_WORDS, EVERY_LINE) if custom_rules else _WORDS
    first, earlier = 1, b""

    def text_before(block: bytes, start: int) -> bytes:
        return (earlier + block[max(0, start - _LOOK_BACK_BYTES) : start])[-_LOOK_BACK_BYTES:]

    title: str | None = None  # of a group that may open a step, until the line after it has been seen
    for block in log:
        if title is not None and opens_step(title, block[: block.index(b"\n")]):
            steps.begin()
        title = None
        for index, start, line, found in lines_with(block, words):
            if line.startswith(_STEP_MARK):
                name, end = line.removeprefix(_STEP_MARK).strip(), block.index(b"\n", start) + 1
                if end == len(block):
                    title = name
                elif opens_step(name, block[end : block.index(b"\n", end)]):
                    steps.begin()
                continue
            if line.startswith(_LOCATION_MARK):
                # Ruff gives the fault on one line and its place on the next.
                fault = clean(text_before(block, start)[:-1].rpartition(b"\n")[2])
                if _RUFF_CODE.match(fault):
                    line = f"{line.removeprefix(_LOCATION_MARK)}: {fault}"
            ends_step = line.startswith(ERROR_MARK) and not steps.failing
            if line.startswith(_MARK):
                steps.mark(line)
            if not steps.in_script and (hit := _match_line(line, first + index, custom_rules + _rules_for(found))):
                if ends_step and hit.rank == Rank.OUTCOME and _cause_is_unclear(steps.current, hit.number):
                    _add_final_paragraph(steps.current, text_before(block, start), hit.number, custom_rules)
                steps.current.add(hit)
        first += block.count(b"\n")
        earlier = (earlier + block[-_LOOK_BACK_BYTES:])[-_LOOK_BACK_BYTES:]


def _summarise(steps: Steps, complete: bool) -> LogSummary:
    causes, incidental = (steps.failed, steps.passed) if steps.failures else (steps.passed, Hits())
    failures = _distinct_failures(causes)
    specific = [failure for failure in failures if not failure.generic]
    seen = {failure.signature for failure in failures}
    generic = [failure for failure in failures if failure.generic]
    others = (failure for failure in _distinct_failures(incidental) if failure.signature not in seen)
    generic += [failure.model_copy(update={"generic": True}) for failure in others]
    return LogSummary(
        failures=(*specific[:MAX_FAILURES], *generic[:MAX_GENERIC]),
        complete=complete and not causes.overflowed and len(specific) <= MAX_FAILURES,
        explained=steps.explained and bool(specific),
    )


def _cause_is_unclear(hits: Hits, end: int) -> bool:
    """Return whether a step has only vague errors, or a cause so early that the step may have survived it."""
    return hits.best >= Rank.VAGUE or (hits.best == Rank.CAUSE and end - hits.last_cause > _STALE_CAUSE_LINES)


def _add_final_paragraph(hits: Hits, before: bytes, number: int, rules: tuple[LogRule, ...]) -> None:
    """Add the paragraph before a step's exit as a hit, since an unknown script often prints its reason there.

    Alone, it is only displayed. Beside other errors, which may be noise, it must also match for a job to be excused.
    """
    if paragraph := last_paragraph(before):
        back, line = paragraph
        if not any(hit.number == number - back for hit in hits) and not any(r.pattern.search(line) for r in rules):
            hits.add(Hit(LAST_WORDS, max(hits.best, Rank.VAGUE), number - back, line[:SHOWN_CHARACTERS], "", line))


def compile_rule(rule: OwnRule) -> LogRule:
    """Turn a rule of the config into one that can be matched."""
    rank = None if rule.kind == "ignore" else Rank.OWN
    return LogRule("config", rank, (), Expression(rule.pattern), rule.kind == "infrastructure")


@lru_cache(maxsize=4096)
def _rules_for(words: tuple[str, ...]) -> tuple[LogRule, ...]:
    return tuple(rule for rule in RULES if not set(rule.words).isdisjoint(words))


def _match_line(line: str, number: int, rules: tuple[LogRule, ...]) -> Hit | None:
    text = line.removeprefix(ERROR_MARK).lstrip()
    annotated = line.startswith(ERROR_MARK)
    for rule in (*rules, ANNOTATION) if annotated else rules:
        if (found := rule.pattern.search(text)) is None or (annotated and rule.name == "noise"):
            continue
        if rule.rank is None:
            return None
        named = found.groupdict()
        if rule.rank == Rank.OWN and found.re.groups:
            named = {"subject": " ".join(filter(None, found.groups()))}
        subject, message = named.get("subject") or "", named.get("message") or ""
        return Hit(rule, rule.rank, number, line[:SHOWN_CHARACTERS], subject, message if subject or message else text)
    return None


def _distinct_failures(hits: Hits) -> list[LogFailure]:
    """Return the distinct failures, most informative first. A test named twice keeps the hit with its error."""
    explained = {(hit.rank, hit.subject) for hit in hits if hit.subject and hit.message}
    outages = [hit for hit in hits if hit.rule.infrastructure]
    failures: dict[str, LogFailure] = {}
    for hit in sorted(hits, key=lambda h: (h.rank, h.step, h.number if h.earliest_first else -h.number)):
        if hit.message or (hit.rank, hit.subject) not in explained:
            signature = ": ".join(filter(None, (hit.subject, normalise_message(hit.message))))[:SHOWN_CHARACTERS]
            failure = LogFailure(
                line=hit.line,
                signature=signature,
                infrastructure=hit.rule.infrastructure or _caused_by_outage(hit, outages),
                generic=hit.rank == Rank.OUTCOME,
                rule=hit.rule.name,
                line_number=hit.number,
            )
            failures.setdefault(signature, failure)
    return list(failures.values())


def _caused_by_outage(hit: Hit, outages: Sequence[Hit]) -> bool:
    if hit.rank not in (Rank.CAUSE, Rank.VAGUE) or hit.rule.name in _NEVER_CAUSED_BY_OUTAGE:
        return False
    return any(abs(hit.number - outage.number) <= _OUTAGE_LINES or hit.step > outage.step for outage in outages)


def normalise_message(message: str) -> str:
    """Normalise a message for comparison. File names stay: `cannot open a.py` and `cannot open b.py` differ."""
    text = _SOURCE_FILE.sub("", _FOLDERS.sub("", message[:SHOWN_CHARACTERS]))
    return normalise(_DECIMALS.sub("", text))  # many decimals would be taken for a hash
