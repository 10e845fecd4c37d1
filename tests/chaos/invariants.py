"""What must hold once a seed has settled. Each yields what is wrong, by the stand-in's records and the oracle."""

from collections import Counter
from itertools import combinations

from drperf.bot.model.check import read_record
from drperf.bot.report.markdown import COMMENT_MARKER
from tests.chaos.machines import BENCHMARK, LAND
from tests.chaos.oracle import Oracle
from tests.e2e.deployment import shards_of
from tests.e2e.world import BOT, Bot, Pull

_CONCLUSIONS = {"pass": "success", "blocked": "failure", "no_result": "failure", "pending": None}


def violations(people, machines):
    audit = Audit(people, machines)
    invariants = (
        audit.merges_do_no_harm,
        audit.one_comment,
        audit.checks_match,
        audit.gates_match,
        audit.commands_answered_once,
        audit.commands_run_once,
        audit.dispatched_once,
        audit.green_needs_a_result,
    )
    return [f"{invariant.__name__}: {wrong}" for invariant in invariants for wrong in invariant()]


class Audit:
    def __init__(self, people, machines):
        self.repo, self.said, self.broken = people.repo, people.said, machines.broken
        self.github, self.oracle = people.repo.github, Oracle(people)
        self.landings, self.truth = people.landings, people.truth
        self.requests = [request for request in self.github.requests if request.actor == BOT]
        self.bot = Bot(self.github, None, None, self.github.directory)
        self.open = [Pull(self.bot, self.repo, pull.number) for pull in self.repo.open_pulls]
        self.jobs = {run: list(shards_of(run).values()) for run in self.repo.runs if run.workflow == BENCHMARK}

    def merges_do_no_harm(self):
        """Of the merges that were made, and of those that a green check would have allowed at some moment."""
        for landing in self.landings.all:
            if not landing.raced:
                for harm in self.oracle.unwaived_harm(landing.numbers, landing.before, landing.after, landing.at):
                    names = " ".join(f"#{number}" for number in landing.numbers)
                    verb = "let" if landing.happened else "would let"
                    yield f"at {landing.at - self.oracle.began:.0f} s, {landing.by} {verb} {names} {harm}"

    def one_comment(self):
        """A second one counts even if it was deleted later, since it has notified people."""
        events = (e.payload for e in self.github.events if (e.name, e.action) == ("issue_comment", "created"))
        made = Counter(e["issue"]["number"] for e in events if e["comment"]["body"].startswith(COMMENT_MARKER))
        yield from (f"#{number} got {count} comments" for number, count in made.items() if count > 1)
        for pull in self.open:
            if not pull.comments:
                if not (pull.checks and pull.record and self.oracle.is_filtered(pull.record)):
                    yield f"#{pull.number} has no comment"
            elif pull.checks and pull.checks[-1].title not in _worded_as_a_check(pull.comments[0].body):
                yield f"#{pull.number}'s comment does not say `{pull.checks[-1].title}`, as its check does"

    def checks_match(self):
        for pull in self.open:
            record = pull.record if pull.checks else None
            if record is None:
                yield f"#{pull.number} has no check, or its newest is superseded"
                continue
            if (record.head_tree, record.base_tree, record.merge_base_tree) != self.oracle.trees(pull.live):
                yield f"#{pull.number}'s check is about other trees"
            if record.policy != self.oracle.policy_hash(self.repo.trunk_sha):
                yield f"#{pull.number}'s check is about another policy"
            if record.outcome not in (allowed := self._outcomes(pull)):
                title = pull.checks[-1].title
                yield f"#{pull.number} is {record.outcome} ({title}), and should be {' or '.join(allowed)}"
            if pull.checks[-1].conclusion != _CONCLUSIONS[record.outcome]:
                yield f"#{pull.number} is {record.outcome}, and its check is {pull.check}"

    def gates_match(self):
        by_number = {pull.number: pull for pull in self.open}
        lower = {one.number for pull in self.open for one in self.oracle.up_to(pull.live)[:-1]}
        for top in (pull for pull in self.open if pull.number not in lower):
            rows = self.landings.gate(top.number).pulls
            if [row.pr for row in rows] != [one.number for one in self.oracle.up_to(top.live)]:
                yield f"the gate of #{top.number} covers {[row.pr for row in rows]}"
            for row in rows:
                if row.state not in self._outcomes(by_number[row.pr]):
                    yield f"the gate finds #{row.pr} {row.state}: {row.reason}"

    def commands_answered_once(self):
        for said in self.said:
            name, replies = f"`{said.text}` on #{said.number}", self._replies(said)
            may_ask = said.comment.author != "stranger" or said.verb == "help"
            if len(said.comment.reactions) != 1:
                yield f"{name} has the reactions {said.comment.reactions}"
            elif said.obeyed and (said.verb == "benchmrak" or not may_ask):
                yield f"{name} was obeyed"
            elif len(replies) != (said.verb in ("help", "merge") or not said.obeyed):
                yield f"{name} got {said.comment.reactions} and {len(replies)} replies"
            elif not said.obeyed and not self._is_fair(said, replies[0].body):
                yield f"{name} was refused: {replies[0].body.splitlines()[1]}"

    def commands_run_once(self):
        for said in self.said:
            if said.verb == "merge":
                runs = [r for r in self.repo.runs if r.workflow == LAND and f"-{said.comment.id}-" in r.inputs["id"]]
                if len(runs) != said.obeyed:
                    yield f"`merge` on #{said.number} got {said.comment.reactions}, and {len(runs)} runs"
        for pull in self.repo.pulls:
            asked = self._obeyed("benchmark", pull.number)
            runs = [run for run, jobs in self.jobs.items() if jobs[0].at_least and pull.number in _pulls(jobs[0])]
            whole = [run for run in runs if run.conclusion == "success" and run not in self.broken]
            # A run that is dropped with a closed PR is owed again when that is reopened.
            closed = any(self._events(number, "reopened") for number in self.oracle.relatives(pull.number))
            if len(whole) > len(asked) and not closed:
                yield f"{len(asked)} `benchmark` gave #{pull.number} {len(whole)} runs"
            last = asked[-1] if asked else None
            cancels = self._obeyed("cancel", pull.number)
            if last and last.number == pull.number and (pull.state, pull.head_sha) == ("open", last.head):
                stands = all(one.number == last.number and one.comment.id < last.comment.id for one in cancels)
                stands &= not any("could not be finished" in comment.body for comment in pull.comments)
                if stands and not any(run.created_at >= last.comment.created_at for run in runs):
                    yield f"`benchmark` on #{pull.number} started no run"

    def dispatched_once(self):
        ids = Counter(run.inputs["id"] for run in self.jobs)
        yield from (f"run {run.number} has a twin" for run in self.jobs if ids[run.inputs["id"]] > 1)
        automatic = [run for run, jobs in self.jobs.items() if not jobs[0].at_least]
        for earlier, later in combinations(automatic, 2):
            if earlier in self.broken or not (same := self._work(earlier) & self._work(later)):
                continue
            if earlier.updated_at > later.created_at and self._work(earlier) == self._work(later):
                yield f"run {later.number} was dispatched while run {earlier.number} did the same"
            known = {taken.case for job in self.jobs[later] for taken in job.rounds}
            if self._downloads(earlier, later.created_at) == len(self.jobs[earlier]) and {c for _, c in same} - known:
                yield f"run {later.number} starts afresh on what run {earlier.number} had delivered"

    def green_needs_a_result(self):
        """Holds each write of a pass against what the bot had downloaded by then."""
        for index, request in enumerate(self.requests):
            if "/check-runs" in request.path and (request.body or {}).get("conclusion") in ("success", "neutral"):
                commit = request.body.get("head_sha") or self.repo.checks[int(request.path.split("/")[-1])].head_sha
                if commit in self.oracle.group_commits:
                    continue
                record = read_record(request.body["output"].get("text"))
                if record is None or record.head_tree != self.truth.tree(commit):
                    yield "a check passed with no record of its own tree"
                else:
                    for case in self.oracle.unproved(record, commit, index):
                        yield f"#{record.pr} passed before {case} was measured"

    def _outcomes(self, pull):
        allowed, stack = self.oracle.outcomes(pull.live), self.oracle.up_to(pull.live)
        return allowed + ["pending"] * any(map(self._is_held, stack))

    def _is_held(self, pull):
        """Whether it waits for a person."""
        approved = any(said.head == pull.head_sha for said in self._obeyed("benchmark", pull.number))
        return pull.draft or (pull.head_repo is not self.repo and not approved) or self._may_be_cancelled(pull)

    def _may_be_cancelled(self, pull):
        """A `cancel` holds for the heads that the bot finds when it reads it."""
        pushed = max(a.at for a in pull.head_repo.activity if a.ref == f"refs/heads/{pull.head}")
        cancels = [said for said in self._obeyed("cancel", pull.number) if said.comment.reacted[0].created_at >= pushed]
        asked = self._obeyed("benchmark", pull.number)
        again = [said.comment.id for said in asked if (said.number, said.head) == (pull.number, pull.head_sha)]
        # Commands keep their order within a PR, and not across PRs.
        return any(cancel.number != pull.number or cancel.comment.id > max(again, default=0) for cancel in cancels)

    def _is_fair(self, said, reply):
        """Whether a refusal's reason can have been true."""
        if "the head has moved" in reply:
            return said.comment.issue.head_sha != said.head
        if "GitHub does not show when" in reply:  # as for a private fork whose webhook was lost
            return said.comment.issue.head_repo is not self.repo
        if "is closed" in reply:
            return bool(self._events(said.number, "closed"))
        if "within an hour" in reply:
            return said.comment.reacted[0].created_at - said.comment.created_at >= 3600
        if said.comment.author == "stranger" and "needs write access" in reply:
            return said.verb != "help"
        return said.verb in ("benchmrak", "waive", "unwaive", "merge")

    def _obeyed(self, verb, number):
        """On any PR of its stack."""
        relatives = self.oracle.relatives(number)
        return [said for said in self.said if said.verb == verb and said.obeyed and said.number in relatives]

    def _replies(self, said):
        """But for the later news that a merge or a run failed."""
        mark = f"<!-- drperf-reply comment-{said.comment.id}-"
        return [c for c in said.comment.issue.comments if c.body.startswith(mark) and "Merge failed" not in c.body]

    def _events(self, number, action):
        ours = (e for e in self.github.events if (e.name, e.action) == ("pull_request", action))
        return [event for event in ours if event.payload["number"] == number]

    def _work(self, run):
        jobs = self.jobs[run]
        return {((p.base, p.head), case.key) for job in jobs for p in _pairs(job) for case in job.comparison.cases}

    def _downloads(self, run, before):
        paths = {request.path for request in self.requests if request.status == 302 and request.at < before}
        return sum(any(path.endswith(f"/{artifact.id}/zip") for path in paths) for artifact in run.artifacts)


def _worded_as_a_check(comment):
    return comment.replace("Awaiting Approval", "Pending")


def _pairs(job):
    return job.comparison.pairs


def _pulls(job):
    return {pair.pr for pair in _pairs(job)}
