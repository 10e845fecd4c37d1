"""Writes down what the pages show as the bot works, so that no page asks GitHub or git, or judges a PR again."""

from collections.abc import Sequence

from drperf.bot.dashboard.readings import readings_of
from drperf.bot.dashboard.verdicts import revise
from drperf.bot.report.entries import entries_of, tally
from drperf.bot.report.pull import PullReport
from drperf.bot.report.templates import phrase
from drperf.bot.store import Records
from drperf.bot.store.points import Reading
from drperf.perf.comparison import Comparison, Quarantine
from drperf.perf.evidence import Round
from drperf.perf.value import Value

_NOTE = "standing"
Readings = dict[str, dict[str, Reading]]


class Standing(Value):
    """What trunk's config and the open issues last said."""

    runners: tuple[str, ...] = ()
    quarantine: tuple[Quarantine, ...] = ()


def keep_standing(records: Records, standing: Standing) -> None:
    records.notes.set(_NOTE, standing.model_dump_json())


def read_standing(records: Records) -> Standing:
    return Standing.model_validate_json(records.notes.get(_NOTE) or "{}")


def keep_report(records: Records, report: PullReport, now: float) -> None:
    title = next((row.title for row in report.stack if row.number == report.number), "")
    headline = phrase("headline", report.outcome, tally(entries_of(report.findings)))
    latest = records.verdicts.latest(report.number)
    revised, added = revise(latest, report, now)
    if revised or added:
        with records.database.transaction():
            if latest and revised:
                records.verdicts.replace(latest, revised)
            if added:
                records.verdicts.add(added)
    # A reworded commit is measured by the rounds of the commit that had its tree.
    if any(section.ran for section in report.sections):
        head = report.head.model_copy(update={"pr": report.number, "title": title})
        records.commits.add(filter(None, (report.merge_base, report.base, head)))
    records.reports.put(report, title, headline, now)


def keep_closing(records: Records, number: int, now: float) -> None:
    with records.database.transaction():
        records.reports.close(number, now)
        latest = records.verdicts.latest(number)
        if latest and latest.outcome != "pass" and latest.fate == "standing":
            records.verdicts.replace(latest, latest.model_copy(update={"fate": "closed"}))


def keep_names(records: Records, comparison: Comparison) -> None:
    records.commits.add(comparison.trees)
    records.cases.add(comparison.every_case.values())


def trunk_readings(records: Records, comparison: Comparison, rounds: Sequence[Round]) -> Readings:
    runner, last = comparison.runner, records.points.last_run(comparison.runner)
    return readings_of(comparison, rounds, last + 1, lambda metric: records.points.get(runner, metric, [last]))


def keep_trunk_run(records: Records, comparison: Comparison, found: Readings, now: float) -> None:
    run = records.points.last_run(comparison.runner) + 1
    records.points.add(comparison.runner, run, comparison.trees[-1], now, found)
