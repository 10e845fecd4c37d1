"""Splits a job into shards, and the shards into dispatches that fit GitHub's limits."""

import json
import math
import statistics
from collections.abc import Collection, Mapping, Sequence

from drperf.bot.runners.interface import RunnerError, Submission
from drperf.perf.judge import Outside, noise_outside
from drperf.perf.judge.compact import compact
from drperf.perf.model.case import CellKey
from drperf.perf.model.job import Job
from drperf.perf.value import digest

# GitHub takes 65,535 characters for all inputs.
INPUT_CHARACTERS = 65_000
MATRIX_JOBS = 256
_SET_UP_MINUTES = 20
_MAX_MINUTES = 5 * 24 * 60

Inputs = dict[str, str]


def balance(cases: Sequence[str], durations: Mapping[str, float], count: int) -> list[list[str]]:
    """Split cases into shards, longest first onto the least loaded. An unknown duration counts as the median."""
    typical = statistics.median([durations[key] for key in cases if key in durations] or [1])
    seconds = {key: durations.get(key, typical) for key in cases}
    shards: list[list[str]] = [[] for _ in range(min(count, len(cases)))]
    loads = [0.0] * len(shards)
    for key in sorted(cases, key=lambda key: -seconds[key]):
        lightest = min(range(len(shards)), key=lambda index: (loads[index], len(shards[index])))
        shards[lightest].append(key)
        loads[lightest] += seconds[key]
    return shards


def shard_job(job: Job, keys: Collection[str], outside: Outside) -> Job:
    """Return a shard's job: some of the cases, all of the trees, and the whole job's statistical settings."""
    whole = job.comparison
    pairs = (
        pair.model_copy(update={"added": tuple(case for case in pair.added if case.key in keys), "removed": ()})
        for pair in whole.pairs
    )
    part = {
        "cases": tuple(case for case in whole.cases if case.key in keys),
        "pairs": tuple(pairs),
        "history": {cell: history for cell, history in whole.history.items() if CellKey.parse(cell).case in keys},
        "cells": whole.cells or sum(len(case.running_modes) for case in whole.cases) or None,
        "outside": outside,
        "proofs": tuple(proof for proof in whole.proofs if proof.case in keys),
        "versus": tuple(each for each in whole.versus if each.case in keys),
    }
    rounds = tuple(compact(taken) for taken in job.rounds if taken.case in keys and taken.runner == whole.runner)
    # drperf may be installed apart from torch, so its own interpreter is no default.
    python = job.python or "python3"
    return job.model_copy(update={"comparison": whole.model_copy(update=part), "rounds": rounds, "python": python})


def timeout_minutes(job: Job) -> int:
    """Return a job's timeout: its budget, plus one last round in which every worker times out, plus set-up."""
    comparison = job.of_ends().comparison
    workers = (case.timeout * len(case.running_modes) for case in comparison.every_case.values())
    seconds = job.budget + max(workers, default=0) * len(comparison.trees)
    return min(math.ceil(seconds / 60) + _SET_UP_MINUTES, _MAX_MINUTES)


def dispatches(submission: Submission) -> list[Inputs]:
    """Return the workflow inputs for each run. Each `id` is the submission's key plus a hash of the content."""
    comparison = submission.job.comparison
    if not all(tree.commits for tree in comparison.trees):
        raise RunnerError("a tree has no commit, so a runner cannot fetch it")
    common = {
        "labels": json.dumps(submission.runner.labels),
        "commits": " ".join(dict.fromkeys(commit for tree in comparison.trees for commit in tree.commits)),
        "minutes": str(timeout_minutes(submission.job)),
    }

    def inputs(jobs: Mapping[str, str]) -> Inputs:
        name = f"{submission.key}-{digest(jobs)[:8]}"
        return {"id": name, **common, "shards": json.dumps([*jobs]), "jobs": json.dumps(jobs)}

    def fits(jobs: Mapping[str, str]) -> bool:
        return len(jobs) <= MATRIX_JOBS and len(json.dumps(inputs(jobs))) <= INPUT_CHARACTERS

    wanted = [key for key in comparison.every_case if not submission.unsettled or key in submission.unsettled]
    # A bisection's cases share their builds and one budget.
    shards = 1 if submission.job.bisects else submission.runner.shards
    waiting = balance(wanted, submission.durations, shards)
    outside_noise = noise_outside(submission.job.of_ends().comparison, submission.job.rounds)
    runs: list[dict[str, str]] = []
    while waiting:
        keys = waiting.pop(0)
        name, job = f"shard-{sum(map(len, runs)) + 1}", shard_job(submission.job, set(keys), outside_noise(set(keys)))
        if not fits({name: job.pack()}) and len(keys) > 1:
            waiting[:0] = balance(keys, submission.durations, 2)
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
