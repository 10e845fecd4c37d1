"""Splits a job into shards, and the shards into dispatches that fit GitHub's limits."""

import json
import math
import statistics
from collections.abc import Collection, Mapping, Sequence

from drperf.bot.runners.interface import RunnerError, Submission
from drperf.perf.judge import Outside, noise_outside
from drperf.perf.judge.compact import compact
from drperf.perf.model.job import Job
from drperf.perf.value import digest

# GitHub takes 65,535 characters for all inputs.
INPUT_CHARACTERS = 65_000
MATRIX_JOBS = 256
_SET_UP_MINUTES = 20
_LONGEST_MINUTES = 5 * 24 * 60

Inputs = dict[str, str]


def balance(cases: Sequence[str], durations: Mapping[str, float], count: int) -> list[list[str]]:
    """The longest case goes first, each to the shard with the least work. A new case counts as a typical one."""
    typical = statistics.median([durations[key] for key in cases if key in durations] or [1])
    seconds = {key: durations.get(key, typical) for key in cases}
    shards: list[list[str]] = [[] for _ in range(min(count, len(cases)))]
    loads = [0.0] * len(shards)
    for key in sorted(cases, key=lambda key: -seconds[key]):
        lightest = min(range(len(shards)), key=lambda index: (loads[index], len(shards[index])))
        shards[lightest].append(key)
        loads[lightest] += seconds[key]
    return shards


def narrow(job: Job, keys: Collection[str], outside: Outside) -> Job:
    """The job for some of its cases, with all of its trees, and judged as strictly as the whole."""
    whole = job.comparison
    pairs = (
        pair.model_copy(update={"added": tuple(case for case in pair.added if case.key in keys), "removed": ()})
        for pair in whole.pairs
    )
    part = {
        "cases": tuple(case for case in whole.cases if case.key in keys),
        "pairs": tuple(pairs),
        "history": {cell: history for cell, history in whole.history.items() if cell.rpartition("/")[2] in keys},
        "cells": whole.cells or sum(len(case.running_modes) for case in whole.cases) or None,
        "outside": outside,
    }
    rounds = tuple(compact(taken) for taken in job.rounds if taken.case in keys and taken.runner == whole.runner)
    # drperf may be installed apart from torch, so its own interpreter is no default.
    python = job.python or "python3"
    return job.model_copy(update={"comparison": whole.model_copy(update=part), "rounds": rounds, "python": python})


def minutes_for(job: Job) -> int:
    """The budget, and a round that starts as it ends and in which every worker takes all of its time."""
    comparison = job.comparison
    workers = (case.timeout * len(case.running_modes) for case in comparison.every_case.values())
    seconds = job.budget + max(workers, default=0) * len(comparison.trees)
    return min(math.ceil(seconds / 60) + _SET_UP_MINUTES, _LONGEST_MINUTES)


def dispatches(ticket: Submission) -> list[Inputs]:
    """The workflow's inputs for each run. An `id` names the ticket and the content."""
    comparison = ticket.job.comparison
    if any(tree.commit is None for tree in comparison.trees):
        raise RunnerError("a tree has no commit, so a runner cannot fetch it")
    common = {
        "labels": json.dumps(ticket.runner.labels),
        "commits": " ".join(dict.fromkeys(str(tree.commit) for tree in comparison.trees)),
        "minutes": str(minutes_for(ticket.job)),
    }

    def inputs(jobs: Mapping[str, str]) -> Inputs:
        name = f"{ticket.key}-{digest(jobs)[:8]}"
        return {"id": name, **common, "shards": json.dumps([*jobs]), "jobs": json.dumps(jobs)}

    def fits(jobs: Mapping[str, str]) -> bool:
        return len(jobs) <= MATRIX_JOBS and len(json.dumps(inputs(jobs))) <= INPUT_CHARACTERS

    wanted = [key for key in comparison.every_case if not ticket.unsettled or key in ticket.unsettled]
    waiting = balance(wanted, ticket.durations, ticket.runner.shards)
    lent_to = noise_outside(comparison, ticket.job.rounds)
    runs: list[dict[str, str]] = []
    while waiting:
        keys = waiting.pop(0)
        name, job = f"shard-{sum(map(len, runs)) + 1}", narrow(ticket.job, set(keys), lent_to(set(keys)))
        if not fits({name: job.pack()}) and len(keys) > 1:
            waiting[:0] = balance(keys, ticket.durations, 2)
            continue
        # A lone case that is too large starts with fewer of its rounds. The bot still judges them all.
        while not fits(shard := {name: job.pack()}):
            if not job.rounds:
                raise RunnerError(f"`{comparison.every_case[keys[0]].name}` is too large for a workflow's inputs")
            job = job.model_copy(update={"rounds": job.rounds[: len(job.rounds) // 2]})
        if runs and fits(runs[-1] | shard):
            runs[-1] |= shard
        else:
            runs.append(shard)
    return [inputs(jobs) for jobs in runs]
