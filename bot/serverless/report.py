"""Posts a saved comparison. PR code had a hand in the file, so only its raw rounds are taken from it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from drperf.bot.github.repository import Repository
from drperf.bot.merging.gate import gate_stack
from drperf.bot.model.check import CHECK_NAME, CheckOutput, read_record, record_of
from drperf.bot.model.github import ACTIONS_APP
from drperf.bot.model.report import PullReport, Section
from drperf.bot.plan.reports import reports_of
from drperf.bot.plan.sections import ran_of, section_of
from drperf.bot.publish import is_held, publish_comment, publish_pull_check
from drperf.bot.report.check import render_check
from drperf.bot.report.markdown import render_comment
from drperf.bot.runners.interface import RunnerError
from drperf.bot.runners.results import check_round
from drperf.bot.serverless.stack import ServerlessStack
from drperf.perf.errors import InputError
from drperf.perf.formats.read import MAX_BYTES, read_results
from drperf.perf.judge import judge
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.evidence import Round
from drperf.perf.model.findings import Outcome
from drperf.perf.model.job import Job

_DEVICES: dict[str, Device] = {"local-cpu": "cpu", "local-cuda": "cuda"}


@dataclass(frozen=True)
class UploadedRounds:
    """`ended` is the reason that is shown for whatever the rounds do not settle. None leaves it pending."""

    comparison: Comparison
    rounds: tuple[Round, ...]
    ended: str | None


def post(
    repository: Repository,
    question: ServerlessStack,
    sharing: Collection[int],
    file: Path,
    app: str,
    run_url: str | None,
) -> Outcome:
    """`sharing` are the open PRs that have this one's head."""
    position = question.top.position
    evidence = read_evidence(question, file)
    if question.needs_rounds and not evidence.rounds:
        # A run that was skipped or broke says nothing against an earlier verdict on the same trees and policy.
        standing = gate_stack(repository, app, question.trunk.policy, [position]).pulls[0].state
        if standing in ("pass", "blocked"):
            return standing
    report = _report(repository, question, evidence, run_url)
    url = run_url or f"{repository.info.html_url}/pull/{report.number}"
    commit, output = position.pull.head.sha, render_check(report)
    earlier = _earlier_block(repository, app, commit, report) if report.outcome != "blocked" else None
    outcome: Outcome = "blocked" if earlier else report.outcome
    output = earlier or output
    twins = [number for number in sharing if number != report.number]
    publish_pull_check(repository, app, commit, report.number, twins, outcome, output, url)
    if app == ACTIONS_APP:
        _repeat_as_status(repository, commit, outcome, output.title, url, may_be_held=bool(twins))
    if not earlier:
        silent = question.top.filtered and outcome == "pass"
        publish_comment(repository, app, report.number, render_comment(report), create=not silent)
    return outcome


def _repeat_as_status(
    repository: Repository, commit: str, outcome: Outcome, title: str, url: str, *, may_be_held: bool
) -> None:
    """GitHub files a workflow's check under the commit's oldest run, and hides it when that workflow runs again.

    A required check would then be awaited for ever. A status of the same name stays.
    """
    state = {"pass": "success", "pending": "pending"}.get(outcome, "failure")
    if outcome == "pass" and may_be_held:
        newest = next((run for run in repository.check_runs(commit, CHECK_NAME) if run.app == ACTIONS_APP), None)
        if newest and is_held(newest):
            state, title = "failure" if newest.completed else "pending", newest.title
    repository.set_status(commit, CHECK_NAME, state, title, url)


def _earlier_block(repository: Repository, app: str, commit: str, report: PullReport) -> CheckOutput | None:
    """A check that blocked these very trees under this policy.

    Its rounds are gone, so new ones cannot be added to them, and alone they would be a second roll of the dice.
    """
    answer = {"outcome", "blocking_prs"}
    asked = record_of(report).model_dump(exclude=answer)
    for run in repository.check_runs(commit, CHECK_NAME):
        record = read_record(run.text) if run.app == app else None
        if record and record.outcome == "blocked" and record.model_dump(exclude=answer) == asked:
            return CheckOutput(title=run.title, summary=run.summary, text=run.text)
    return None


def read_evidence(question: ServerlessStack, file: Path) -> UploadedRounds:
    def nothing(why: str | None) -> UploadedRounds:
        return UploadedRounds(question.comparison(question.runner.name, question.runner.known_device or "cpu"), (), why)

    if not question.top.trusted:
        return nothing(None)
    if file.is_symlink() or not file.is_file():
        return nothing("the run left no results; see its log")
    if file.stat().st_size > MAX_BYTES:
        return nothing(f"the results are larger than {MAX_BYTES >> 20} MB")
    try:
        results = read_results(file)
    except InputError:
        return nothing("the results are malformed")
    runner = results.comparison.runner
    if runner not in _DEVICES:
        return nothing("the results are not those of `drperf compare`")
    if (wanted := question.runner.known_device) not in (None, _DEVICES[runner]):
        return nothing(f"the results are from another device: {_DEVICES[runner]}, where the config names {wanted}")
    comparison = question.comparison(runner, _DEVICES[runner])
    trees = {tree.tree for tree in comparison.trees}
    if not trees <= {tree.tree for tree in results.trees}:
        return nothing("the results are stale: they are of other trees than this PR has now")
    rounds = tuple(taken.of_trees(trees) for taken in results.rounds if taken.case in comparison.every_case)
    try:
        for taken in rounds:
            check_round(taken, Job(comparison=comparison, device=_DEVICES[runner]))
    except RunnerError as error:
        return nothing(f"the results are stale or malformed: {error}")
    if {case.key for case in comparison.cases} - {case.key for case in results.comparison.cases}:
        return UploadedRounds(comparison, rounds, "the results are stale: trunk's cases have changed since")
    return UploadedRounds(comparison, rounds, "the run ended before it was settled")


def _report(
    repository: Repository, question: ServerlessStack, evidence: UploadedRounds, run_url: str | None
) -> PullReport:
    comparison = evidence.comparison
    sections: dict[int, list[Section]] = {}
    if comparison.pairs:
        judgement = judge(comparison, evidence.rounds, evidence.ended)
        for index, pair in enumerate(comparison.pairs):
            ran = ran_of(pair, evidence.rounds, lambda _: run_url)
            sections[pair.pr or 0] = [section_of(comparison, judgement, index, ran)]
    # With no name to address, the comment offers no commands.
    return reports_of(question.stack, question.trunk, sections, {}, repository.info, "")[question.top.number]
