"""Every kind of JSON that the server stores, and the type that it is read as."""

from pydantic import JsonValue, TypeAdapter

from drperf.bot.model.bisections import BisectOrder, Blame, TrunkMove, UndecidedRange
from drperf.bot.model.commands import Benchmark, Message
from drperf.bot.model.config import RunnerClass
from drperf.bot.model.github import RepositoryInfo
from drperf.bot.model.jobs import Handle
from drperf.bot.model.report import PullReport
from drperf.bot.projections.save import Standing
from drperf.bot.store.commands import MergeRequest
from drperf.bot.store.outbox import PublishedState, Reply
from drperf.bot.store.points import Reading, RunRecord
from drperf.bot.store.pulls import PullSyncState
from drperf.bot.store.reports import PullVerdict
from drperf.bot.tasks.enqueue import QueuedCheck, QueuedComment
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import History, Quarantine, Tree, Waiver
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Job
from drperf.perf.model.sameness import ProgramRecord, Sameness

TYPES = {
    "bisections.content": BisectOrder,
    "blames.content": Blame,
    "cases.content": Case,
    "commands.content": Message,
    "commits.content": Tree,
    "diagnoses.content": Diagnosis,
    "histories.cells": dict[str, History],
    "jobs.handle": Handle,
    "jobs.job": Job,
    "jobs.pulls": list[int],
    "jobs.runner_class": RunnerClass,
    "jobs.trees": list[str],
    "merges.content": MergeRequest,
    # Other CI's notes are a cache, and one in an older form counts as missing.
    "notes: ci": JsonValue,
    "notes: measured": Tree,
    "notes: moves": list[TrunkMove],
    "notes: spent": list[tuple[float, float]],
    "notes: standing": Standing,
    "notes: undecided": list[UndecidedRange],
    "notes: unstable": tuple[Quarantine, ...],
    "outbox.content": QueuedCheck | QueuedComment,
    "outbox.shown": PublishedState,
    "outbox.wanted": PublishedState,
    "points.content": RunRecord | dict[str, Reading],
    "points.tree": Tree,
    "proofs.content": list[Sameness],
    "pulls.memory": PullSyncState,
    "records.content": ProgramRecord,
    "replies.content": Reply,
    "reports.content": PullReport,
    "repositories.info": RepositoryInfo,
    "requests.benchmark": Benchmark,
    "rounds.content": Round,
    "verdicts.content": PullVerdict,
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
                    value = value.get("zlib")
                if kind == "jobs.job" and value:
                    yield kind, Job.unpack(value).model_dump_json(exclude_unset=True)
                elif isinstance(value, str) and value.startswith(("{", "[")):
                    yield kind, value


def read_and_written(kind, document):
    """What is left of it once this version has read it and written it out."""
    adapter = TypeAdapter(TYPES[kind])
    return adapter.dump_python(adapter.validate_json(document), mode="json", exclude_unset=True)
