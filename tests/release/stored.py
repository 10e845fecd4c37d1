"""Every kind of JSON that the server stores, and the type that it is read as."""

from pydantic import JsonValue, TypeAdapter

from drperf.bot.commands.grammar import Benchmark
from drperf.bot.config import RunnerClass
from drperf.bot.dashboard.keep import Standing
from drperf.bot.github.values import RepositoryInfo
from drperf.bot.reconcile.tell import Check, Comment
from drperf.bot.report.pull import PullReport
from drperf.bot.runners.interface import Handle
from drperf.bot.store.commands import Merge, Message, Reply
from drperf.bot.store.outbox import Told
from drperf.bot.store.points import Reading
from drperf.bot.store.pulls import Memory
from drperf.bot.store.reports import Verdict
from drperf.perf.case import Case
from drperf.perf.comparison import History, Quarantine, Tree, Waiver
from drperf.perf.evidence import Round
from drperf.perf.job import Job

TYPES = {
    "cases.content": Case,
    "commands.content": Message,
    "commits.content": Tree,
    "histories.cells": dict[str, History],
    "jobs.handle": Handle,
    "jobs.job": Job,
    "jobs.pulls": list[int],
    "jobs.runner_class": RunnerClass,
    "jobs.trees": list[str],
    "merges.content": Merge,
    # Other CI's notes are a cache, and one in an older form counts as missing.
    "notes: ci": JsonValue,
    "notes: measured": Tree,
    "notes: standing": Standing,
    "notes: unstable": tuple[Quarantine, ...],
    "outbox.content": Check | Comment,
    "outbox.shown": Told,
    "outbox.wanted": Told,
    "points.content": dict[str, Reading],
    "points.tree": Tree,
    "pulls.memory": Memory,
    "replies.content": Reply,
    "reports.content": PullReport,
    "repositories.info": RepositoryInfo,
    "requests.benchmark": Benchmark,
    "rounds.content": Round,
    "verdicts.content": Verdict,
    "waivers.waiver": Waiver,
}


def documents(rows):
    """Each stored JSON text with its kind, whether or not TYPES knows of it."""
    for table, some in rows.items():
        for row in some:
            for column, value in row.items():
                kind = f"{table}.{column}"
                if kind == "notes.value":
                    kind = "notes: " + row["name"].split()[0]
                if isinstance(value, dict):
                    value = value["zlib"]
                if kind == "jobs.job" and value:
                    yield kind, Job.unpack(value).model_dump_json(exclude_unset=True)
                elif isinstance(value, str) and value.startswith(("{", "[")):
                    yield kind, value


def read_and_written(kind, document):
    """What is left of it once this version has read it and written it out."""
    adapter = TypeAdapter(TYPES[kind])
    return adapter.dump_python(adapter.validate_json(document), mode="json", exclude_unset=True)
