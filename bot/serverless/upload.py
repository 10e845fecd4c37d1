"""Reads the result file that the compare workflow uploaded. PR code could alter it, so only raw rounds decide."""

from pathlib import Path
from typing import NamedTuple

from drperf.bot.model.stack import TargetBranch
from drperf.bot.plan.snapshot import RunnerSnapshot
from drperf.bot.runners.interface import RunnerError
from drperf.bot.runners.results import MAX_DIAGNOSES, check_round
from drperf.bot.serverless.stack import ServerlessStack
from drperf.perf.errors import InputError
from drperf.perf.formats.read import MAX_BYTES, read_results
from drperf.perf.model.case import Device
from drperf.perf.model.job import Job
from drperf.perf.model.reasons import Reason

_DEVICES: dict[str, Device] = {"local-cpu": "cpu", "local-cuda": "cuda"}


class Upload(NamedTuple):
    on: RunnerSnapshot
    target: TargetBranch | None


def read_upload(subject: ServerlessStack, file: Path, run_url: str | None) -> Upload:
    """Return the file's rounds, or none and the reason. A PR that awaits approval has neither, and stays pending."""

    def no_rounds(why: str | None) -> Upload:
        device = subject.runner.known_device or "cpu"
        return Upload(RunnerSnapshot(subject.runner, subject.runner.name, device, ended=why), None)

    if not subject.top.trusted:
        return no_rounds(None)
    if subject.edited_workflow:
        return no_rounds(str(Reason("workflow_edited", path=subject.edited_workflow)))
    if file.is_symlink() or not file.is_file():
        return no_rounds("the run left no results; see its log")
    if file.stat().st_size > MAX_BYTES:
        return no_rounds(f"the results are larger than {MAX_BYTES >> 20} MB")
    try:
        results = read_results(file)
    except InputError:
        return no_rounds("the results are malformed")
    key = results.comparison.runner
    if (device := _DEVICES.get(key)) is None:
        return no_rounds("the results are not those of `drperf compare`")
    if (wanted := subject.runner.known_device) not in (None, device):
        return no_rounds(f"the results are from another device: {device}, where the config names {wanted}")
    if not subject.stack.comparable:
        return no_rounds(None)
    target = subject.target(subject.commit_on_target(results.trees[0].tree) if results.trees else None)
    comparison = subject.comparison(key, device, target)
    trees = {tree.tree for tree in comparison.trees}
    if not trees <= {tree.tree for tree in results.trees}:
        return no_rounds("the results are stale: they are of other trees than this PR has now")
    changes = comparison.changes
    rounds = tuple(
        # `compare --stack` also judges the steps between PRs that do not hold each other's latest version.
        taken.of_trees(trees).model_copy(
            update={"proofs": tuple(p for p in taken.proofs if (p.base, p.head) in changes)}
        )
        for taken in results.rounds
        if taken.case in comparison.every_case
    )
    try:
        for taken in rounds:
            check_round(taken, Job(comparison=comparison, device=device))
    except RunnerError as error:
        return no_rounds(f"the results are stale or malformed: {error}")
    ended = "the run ended before it was settled"
    if {case.key for case in comparison.cases} - {case.key for case in results.comparison.cases}:
        ended = "the results are stale: trunk's cases have changed since"
    urls = {taken.id: run_url for taken in rounds}
    diagnoses = results.diagnoses[:MAX_DIAGNOSES]
    return Upload(RunnerSnapshot(subject.runner, key, device, rounds, urls, ended=ended, diagnoses=diagnoses), target)
