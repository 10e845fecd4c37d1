"""Executes a job that bisects: it compares the ends, finds the guilty commits and their hunks, and explains them."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from drperf.perf.bisect.commits import CommitSearch, range_of
from drperf.perf.bisect.comparer import BudgetEnded, Comparer, regressions, subject_of
from drperf.perf.bisect.culprits import GuiltyChange, HunkFinder, culprit_of
from drperf.perf.diagnose.job import FollowUp
from drperf.perf.environments.checkouts import writable_view
from drperf.perf.git import Git
from drperf.perf.judge import judge
from drperf.perf.judge.waivers import is_waived
from drperf.perf.measure.loop import run_job
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.measure.setup import round_runner_for
from drperf.perf.model.bisection import Bisection, CommitRange
from drperf.perf.model.comparison import Tree
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round, RoundSpec
from drperf.perf.model.findings import Judgement
from drperf.perf.model.job import Job
from drperf.perf.model.reasons import Reason
from drperf.perf.sameness.prover import Prover

BUDGET_ENDED = "the budget ended"
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40,64})")
_MOST_EXPLAINED = 3


class Bisector:
    """`git` must be a view that may be written to. With none, there are no proofs and no hunks."""

    def __init__(
        self,
        job: Job,
        take: Callable[[RoundSpec], Round],
        save: Callable[[Round], None],
        git: Git | None = None,
        parts: dict[str, str] | None = None,
        say: Callable[[str], None] = lambda _: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.job = job
        self.stopped: str | None = None
        self._take, self._say, self._clock, self._trees = take, say, clock, job.comparison.trees
        self._prover = Prover(job.of_ends(), git, take, remembers=True) if git else None
        self._comparer = Comparer(job, take, save, self._prover, clock)
        self._commits = CommitSearch(self._comparer, self._trees, _reverts(git, self._trees) if git else {}, say)
        self._hunks = HunkFinder(self._comparer, git, {} if parts is None else parts, say) if git else None
        self._has_started = False

    def run(self, concurrency: int = 1) -> None:
        """Search until all is found or the budget ends. After an exception, set `stopped` and read the `result`."""
        try:
            self._compare_ends(concurrency)
            self._commits.start(self.ends().findings)
            self._has_started = True
            is_done = self._commits.run(stops_at_first=self.job.fails_fast)
            if self._hunks:
                self._hunks.find(self._changes)
            self.stopped = None if is_done else "it stopped at the first culprit"
        except BudgetEnded:
            self.stopped = BUDGET_ENDED

    @property
    def end_rounds(self) -> list[Round]:
        return self._comparer.shared(None, self._trees[0].tree, self._trees[-1].tree)

    def ends(self) -> Judgement:
        """Judge the last tree against the first."""
        return judge(self.job.of_ends().comparison, self.end_rounds, self.stopped)

    def follow_ups(self, runner: RoundRunner) -> Iterator[FollowUp]:
        """Yield what diagnoses each of the first few culprits, and writes its files."""
        unwaived = (change for change in self._changes if not change.is_waived)
        by_commit = [list(group) for _, group in groupby(unwaived, key=lambda change: change.trees)]
        for changes in by_commit[:_MOST_EXPLAINED] if self.stopped != BUDGET_ENDED else ():
            cases = tuple(self._comparer.case_of(change.findings[0]) for change in changes)
            comparison = self._comparer.comparison(cases[0], *changes[0].trees).model_copy(update={"cases": cases})
            job = self.job.model_copy(update={"comparison": comparison, "rounds": ()})
            spent_s = job.budget - self._comparer.seconds_left
            yield FollowUp(job, self._comparer.shared(None, *changes[0].trees), runner, spent_s, self._say)

    def result(self, diagnoses: Sequence[Diagnosis] = ()) -> Bisection:
        ends, changes = self.ends(), self._changes
        if not self._has_started:
            self._commits.start(ends.findings)
            self._has_started = True
        drifts, undecided = self._commits.unblamed(self.stopped)
        if self._hunks:
            culprits = tuple(self._hunks.culprits(changes, diagnoses, self.stopped))
        else:
            culprits = tuple(culprit_of(change, finding) for change in changes for finding in change.findings)
        return Bisection(
            culprits=culprits,
            drifts=tuple(drifts),
            undecided=(*undecided, *self._unjudged(ends)),
            is_cut_short=self.stopped == BUDGET_ENDED,
        )

    def _compare_ends(self, concurrency: int) -> None:
        good, bad, comparer = self._trees[0].tree, self._trees[-1].tree, self._comparer
        self._say("Comparing the ends")

        def save(taken: Round) -> None:
            comparer.add(taken)
            if taken.samples:
                count = sum(each.case == taken.case and bool(each.samples) for each in self.end_rounds)
                self._say(f"{self.job.comparison.every_case[taken.case].name}: round {count} of the ends is done")

        at_least = max(
            self.job.at_least - sum(taken.is_timed for taken in self.end_rounds) // len(self.job.comparison.cases), 0
        )
        own = {"rounds": tuple(self.end_rounds), "budget": comparer.seconds_left, "at_least": at_least}
        job = self.job.of_ends().model_copy(update=own)
        prove = self._prover.prove if self._prover else None
        ending = run_job(job, self._take, save, self._clock, concurrency, prove)
        if not ending.settled and comparer.seconds_left <= 0:
            raise BudgetEnded
        if not regressions(findings := self.ends().findings):
            # Someone saw a regression, so it takes more to say that there is none than to clear a PR.
            for case in job.comparison.cases:
                comparer.insist(case, good, bad, set(map(subject_of, findings)))
            rest = job.model_copy(update={"rounds": tuple(self.end_rounds), "at_least": 0})
            run_job(rest, self._take, comparer.add, self._clock)
        for finding in regressions(self.ends().findings):
            self._say(f"{finding.case} {finding.mode}: {finding.reason}")

    @property
    def _changes(self) -> list[GuiltyChange]:
        changes = []
        for span in self._commits.guilty:
            parent, commit = self._trees[span.good], self._trees[span.bad]
            waivers = self.job.waivers.get(commit.commit or "", ())
            waived = all(is_waived(finding, span.case, waivers) for finding in span.real)
            changes.append(GuiltyChange(parent, commit, span.real, waived))
        return changes

    def _unjudged(self, ends: Judgement) -> Iterator[CommitRange]:
        """Yield one for each cell whose ends could not be compared, or are too noisy to be."""
        seen = {finding.cell for finding in regressions(ends.findings)}
        for finding in ends.findings:
            is_noisy = finding.verdict == "unstable" and not finding.has_code("quarantined")
            if (is_noisy or finding.verdict in ("no_result", "pending")) and finding.cell not in seen:
                seen.add(finding.cell)
                yield range_of(self._trees, finding, Reason("range_unjudged", why=finding.reason))
            elif (finding.metric, finding.verdict) == ("status", "improved") and finding.cell not in seen:
                yield range_of(self._trees, finding, Reason("range_good_fails", why=finding.reason))


@contextmanager
def bisector_for(
    job: Job, git: Git, save: Callable[[Round], None], say: Callable[[str], None], status: Callable[[str], None]
) -> Iterator[tuple[Bisector, RoundRunner]]:
    """Yield a job's bisector on this machine, with the runner of its rounds. The repository is not written to."""
    parts: dict[str, str] = {}
    with writable_view(git) as view, round_runner_for(job.of_ends(), view, status, parts=parts) as runner:
        yield Bisector(job, runner.take, save, view, parts, say), runner


def _reverts(git: Git, trees: Sequence[Tree]) -> dict[int, int]:
    """Return the index of the commit that reverts another, by that one's index."""
    places = {tree.commit: at for at, tree in enumerate(trees) if tree.commit}
    if len(places) < 3:
        return {}
    options = ("--no-walk=unsorted", "--no-show-signature", "-z", "--format=%H %B", "--stdin")
    listed = git.raw("log", *options, stdin="\n".join(places).encode()).decode(errors="replace")
    messages = (entry.split(" ", 1) for entry in listed.split("\0") if entry)
    pairs = ((places.get(old), places[commit]) for commit, message in messages for old in _REVERTS.findall(message))
    return {old: new for old, new in pairs if old is not None and old < new}
