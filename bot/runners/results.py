"""Parses a job's output. It is untrusted, so its size is capped and it is validated against the job."""

import re
from collections.abc import Iterable
from typing import TypeVar

from pydantic import ValidationError

from drperf.bot.runners.interface import RunnerError
from drperf.perf.formats.timings import MAX_NAME
from drperf.perf.judge.command_cases import MAX_BENCHMARKS
from drperf.perf.model.case import Device
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.job import Job
from drperf.perf.model.sameness import ProgramRecord
from drperf.perf.value import Value, first_error

V = TypeVar("V", bound=Value)

MAX_FILE_BYTES = 16 * 2**20
MAX_DIAGNOSIS_BYTES = 2**20
MAX_DIAGNOSES = 50
MAX_JOB_BYTES = 512 * 2**20
_BACKSLASH_OR_NUL = re.compile(rb"\\\\|\\u0000")


def parse_result(content: bytes, kind: type[V], name: str) -> V:
    """Parse a round or an ending. Callers need to read at most `MAX_FILE_BYTES + 1` bytes."""
    if len(content) > MAX_FILE_BYTES:
        raise RunnerError(f"{name} is larger than {MAX_FILE_BYTES >> 20} MB")
    if rb"\u0000" in content:  # PostgreSQL would refuse it
        content = _BACKSLASH_OR_NUL.sub(lambda found: found[0].replace(b"0000", b"fffd"), content)
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        raise RunnerError(f"{name} is malformed ({first_error(error)})") from None


def parse_diagnosis(content: bytes, job: Job) -> Diagnosis | None:
    """Return None for one that is malformed, too large or about another job. That fails no job."""
    try:
        found = parse_result(content, Diagnosis, "") if len(content) <= MAX_DIAGNOSIS_BYTES else None
    except RunnerError:
        return None
    comparison = job.comparison
    case, trees = found and comparison.every_case.get(found.case), {tree.tree for tree in comparison.trees}
    if not (found and case and found.tree in trees and found.base_tree in ({None} if job.explains else trees)):
        return None
    return found.model_copy(update={"name": case.name, "runner": comparison.runner})


def check_round(taken: Round, job: Job) -> None:
    """Raise `RunnerError` unless a round matches the job's runner class, device, cases, trees and modes."""
    comparison = job.comparison
    case = comparison.every_case.get(taken.case)
    held: list[Sample | ProgramRecord] = [*taken.samples, *taken.side_by_side, *taken.records]
    trees = {tree.tree for tree in comparison.trees}
    if taken.runner != comparison.runner:
        raise RunnerError("a round names another runner class")
    if not on_device([taken], job.device):
        raise RunnerError(f"a round was measured on {taken.environment['device'][:20]}, and its class is {job.device}")
    if case is None:
        raise RunnerError("a round is of a case that the job does not have")
    changes = comparison.changes
    # A bisection compares any two trees, and makes new ones from hunks. Its rounds decide no check.
    if job.bisects:
        trees, changes = {each.tree for each in held}, {(proof.base, proof.head) for proof in taken.proofs}
    if any(proof.case != taken.case or (proof.base, proof.head) not in changes for proof in taken.proofs):
        raise RunnerError("a round holds a proof about a change that the job does not have")
    if any(each.tree not in trees or each.mode not in case.modes for each in held):
        raise RunnerError("a round holds a tree or mode that the job does not have")
    if len(taken.by_place) < len(taken.samples):
        raise RunnerError("a round holds one tree and mode more than twice")
    for names in (sample.benchmarks_ms for sample in taken.samples):
        if len(names) > MAX_BENCHMARKS or any(len(name) > MAX_NAME for name in names):
            raise RunnerError("a round holds too many benchmarks, or one whose name is too long")
    if not 0 <= taken.seconds < 1e7:
        raise RunnerError("a round gives an impossible duration")


def on_device(rounds: Iterable[Round], device: Device | None) -> list[Round]:
    """Drop the rounds measured on another device. A runner class with no fixed device may have used both."""
    return [taken for taken in rounds if device is None or taken.environment.get("device", device) == device]
