"""Saves reports, verdicts and trunk measurements for the dashboard."""

from collections.abc import Sequence

from drperf.bot.model.report import PullReport
from drperf.bot.projections.readings import readings_of
from drperf.bot.projections.verdicts import revise
from drperf.bot.projections.waivers import waiver_state
from drperf.bot.report.templates import phrase
from drperf.bot.report.view import tally_of
from drperf.bot.store import Store
from drperf.bot.store.points import Reading, RunRecord
from drperf.bot.store.reports import Ending
from drperf.perf.model.comparison import Comparison, Quarantine
from drperf.perf.model.evidence import Round
from drperf.perf.value import Value

_NOTE = "standing"
Readings = dict[str, dict[str, Reading]]


class Standing(Value):
    """The current runner classes and quarantines, from trunk's config and the open issues."""

    runners: tuple[str, ...] = ()
    quarantine: tuple[Quarantine, ...] = ()


def save_standing(store: Store, standing: Standing) -> None:
    store.notes.set(_NOTE, standing.model_dump_json())


def read_standing(store: Store) -> Standing:
    return Standing.model_validate_json(store.notes.get(_NOTE) or "{}")


def save_report(store: Store, report: PullReport, now: float) -> None:
    title = next((row.title for row in report.stack if row.number == report.number), "")
    headline = phrase("headline", report.outcome, tally_of(report))
    latest = store.verdicts.latest(report.number)
    revised, added = revise(latest, report, now)
    if revised or added:
        with store.database.transaction():
            if latest and revised:
                store.verdicts.replace(latest, revised)
            if added:
                store.verdicts.add(added)
    # Rewording a commit keeps its tree, so the earlier commit's rounds also measure this one.
    if any(section.ran for section in report.sections):
        head = report.head.model_copy(update={"pr": report.number, "title": title})
        store.commits.add(filter(None, (report.merge_base, report.base, head)))
    store.reports.put(report, title, headline, now)
    waivers = store.waivers.of(report.number)
    store.waivers.note_states(report.number, {name: waiver_state(name, waivers, report) for name in waivers})


def save_closing(store: Store, number: int, now: float, ending: Ending = "closed") -> None:
    with store.database.transaction():
        store.reports.close(number, now, ending)
        latest = store.verdicts.latest(number)
        if latest and latest.outcome != "pass" and latest.fate == "standing":
            store.verdicts.replace(latest, latest.model_copy(update={"fate": "closed"}))


def save_names(store: Store, comparison: Comparison) -> None:
    store.commits.add(comparison.trees)
    store.cases.add(comparison.every_case.values())


def trunk_readings(store: Store, comparison: Comparison, rounds: Sequence[Round]) -> Readings:
    runner, last = comparison.runner, store.points.last_run(comparison.runner)
    return readings_of(comparison, rounds, last + 1, lambda metric: store.points.get(runner, metric, [last]))


def save_trunk_run(
    store: Store, comparison: Comparison, found: Readings, now: float, record: RunRecord | None = None
) -> None:
    runner, tip = comparison.runner, comparison.trees[-1]
    run = store.points.last_run(runner) + 1
    store.points.add(runner, run, tip, now, found)
    if record:
        store.points.add_record(runner, run, tip, now, record)
