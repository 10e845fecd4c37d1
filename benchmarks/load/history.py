"""Fills a database as long service would have."""

import json
import random
from collections.abc import Iterator, Sequence
from itertools import islice

from sqlalchemy import Table

from benchmarks.load.repository import LargeRepository, Size
from drperf.bot.clock import DAY
from drperf.bot.demo.fake_github.payloads.conversations import pull_summary
from drperf.bot.model.github import Pull
from drperf.bot.model.jobs import Attempt, JobPriority
from drperf.bot.model.report import PullReport
from drperf.bot.store import Store, schema
from drperf.bot.store.points import Reading
from drperf.bot.store.reports import PullVerdict
from drperf.bot.tasks.find_stacks import fingerprint
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Tree, Waiver

CLOSED_A_DAY = 140
KEPT_DAYS = 30
# Of jobs, every one of the days that are kept is there. Of their rounds, only these many, and with no samples.
ROUNDS_A_TENTH = 40_000


def add_open_pulls(records: Store, large: LargeRepository, now: float) -> None:
    for stack in large.stacks:
        for index, live in enumerate(stack):
            pull = Pull.model_validate(pull_summary(live))
            records.heads.record(pull)
            records.pulls.place(pull, [lower.number for lower in stack[:index]], live.head_sha)
            records.pulls.reconciled(pull.number, fingerprint(pull, large.repo.branch, "main"))
            records.reports.put(_report(pull.number), pull.title, "", now)


def add_history(records: Store, size: Size, runner: str, cases: Sequence[Case], job: Attempt, now: float) -> None:
    """`job` is one that has ended, and serves as a pattern."""
    dice = random.Random(0)
    for number in range(100_000, 100_000 + int(CLOSED_A_DAY * size.days)):
        at = now - dice.uniform(0, size.days * DAY)
        records.reports.put(_report(number), f"Change {number}", "", at)
        records.reports.close(number, at)
        if number % 10 == 0:
            records.verdicts.add(PullVerdict(number=number, trees="", outcome="blocked", at=at, policy=""))
            records.waivers.add(number, "w", Waiver(by="maintainer", reason="worth it"), at)
    cells, runs = [case.cell(mode, runner) for case in cases for mode in case.modes], int(24 * size.days)
    for run in range(1, runs + 1):
        readings = {cell: Reading(round(dice.gauss(10, 0.1), 4), "ms", 1, 0, 0) for cell in cells}
        records.points.add(
            runner, run, Tree(tree="0" * 40, commit="0" * 40), now - 3600 * (runs - run), {"latency": readings}
        )
    jobs, first = 30 * size.tenths * 24 * KEPT_DAYS, 10**6
    ended = {"runner": job.runner.name, "runner_class": job.runner.model_dump_json(), "state": "done", "counts": True}
    ended |= {
        "priority": JobPriority.AUTOMATIC,
        "pulls": "[]",
        "job": "",
        "handle": "{}",
        "received": 1,
        "held_until": 0,
        "errors": 0,
        "reason": "",
        "due": 0,
    }
    _insert(
        records,
        schema.jobs,
        (
            {"id": first + n, "work": f"auto-{_hash(dice)}", "ticket": _hash(dice), "trees": json.dumps([_hash(dice)])}
            | {"ended_at": now - KEPT_DAYS * DAY * (1 - n / jobs), **ended}
            for n in range(jobs)
        ),
    )
    rounds, each = range(ROUNDS_A_TENTH * size.tenths), 2 * len(cases)
    trees, common = [_hash(dice) for _ in range(len(rounds) // each + 1)], {"runner": runner}
    taken = {"trunk": False, "seconds": 10, "taken_at": now, "content": b"", **common}
    keys = [case.key for case in cases] * 2
    _insert(
        records,
        schema.rounds,
        ({"id": first + n, "name": str(n), "case": keys[n % each], "job": first + n // each, **taken} for n in rounds),
    )
    _insert(
        records,
        schema.round_trees,
        (
            {"round": first + n, "case": keys[n % each], "tree": trees[n // each + side], **common}
            for n in rounds
            for side in (0, 1)
        ),
    )


def _report(number: int) -> PullReport:
    named = {"repository": "acme/large", "repository_url": "", "policy": "", "base": None, "merge_base": None}
    return PullReport.model_validate({**named, "number": number, "head": Tree(tree="0" * 40, commit="0" * 40)})


def _hash(dice: random.Random) -> str:
    return f"{dice.getrandbits(160):040x}"


def _insert(records: Store, table: Table, rows: Iterator[dict[str, object]]) -> None:
    with records.database.transaction() as connection:
        while batch := [{"repository": records.repository, **row} for row in islice(rows, 10_000)]:
            connection.execute(table.insert(), batch)
