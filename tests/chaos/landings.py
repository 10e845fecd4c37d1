"""Records the merges into trunk that a check or the gate allowed, and whether each raced the bot.

A merge races the bot only while there is news that the bot has had no chance to act on. News is a push to trunk that
changes an effect or the config, and the retargeting, reopening or `unwaive` of a PR that is merged. The gate reads the
config and the branches itself, so neither a new config nor a retargeting is news to it.

The bot has had its chance once it has worked twice, GRACE_SECONDS apart, with no fault hindering it, after the webhook
was taken or, if that never came, after a sweep fell due.
"""

import contextlib
from dataclasses import dataclass

from drperf.bot.model.check import read_record
from tests.e2e.world import Bot, Pull

GRACE_SECONDS = 10


@dataclass(frozen=True)
class Landing:
    """`before` is trunk's commit, and `after` a commit or a tree. One that has not `happened` was only allowed."""

    by: str
    numbers: tuple
    before: str
    after: str
    at: float
    raced: bool
    happened: bool


@dataclass
class News:
    """`number` is the PR that it is about, or None for all."""

    guid: str
    at: float
    number: int | None
    to_gate: bool
    heard_at: float | None = None


def is_green(checks):
    """As branch protection sees it: by the commit's newest check, whatever that is about."""
    return bool(checks) and checks[-1].conclusion in ("success", "neutral", "skipped")


def shown(pull):
    """The record of the check that the PR's page shows."""
    return read_record(pull.checks[-1].text) if pull.checks else None


class Landings:
    def __init__(self, repo, truth):
        self.repo, self.truth, self.github = repo, truth, repo.github
        self.all = []
        self._news, self._read, self._noted = [], len(self.github.events), set()

    @property
    def news(self):
        for event in self.github.events[self._read :]:
            if about := self._about(event):
                self._news.append(News(event.guid, self.github.clock(), *about))
        self._read = len(self.github.events)
        return self._news

    def gate(self, number):
        bot = Bot(self.github, None, None, self.github.directory)
        return bot.gate(Pull(bot, self.repo, number))

    def bot_has_worked(self, began, sweep_seconds):
        """Notes that the servers did all that was due at `began`, unhindered."""
        taken = {delivery.event.guid for delivery in self.github.webhooks.deliveries if delivery.status == 202}
        for news in self.news:
            if news.heard_at is None and (news.guid in taken or began > news.at + sweep_seconds):
                news.heard_at = began
        self._news = [news for news in self._news if news.heard_at is None or began < news.heard_at + GRACE_SECONDS]

    @contextlib.contextmanager
    def allowed_by(self, by):
        """Records what lands on trunk meanwhile."""
        before, pulls, news = self.repo.trunk_sha, self.repo.open_pulls, list(self.news)
        yield
        if self.repo.trunk_sha != before:
            numbers = tuple(pull.number for pull in pulls if pull.state == "closed")
            raced = _races(news, by, numbers)
            self.all.append(Landing(by, numbers, before, self.repo.trunk_sha, self.github.clock(), raced, True))

    def note_what_could_merge(self, pulls):
        """Records what the merge button and the queue would let in now, since someone might have let them."""
        tip, queue = self.repo.trunk_sha, self.repo.queue
        for pull in pulls:
            if pull.base == "main" and not pull.draft and is_green(pull.checks):
                self._note("the check", (pull.number,), self.truth.merged(tip, pull.head_sha))
        for count, group in enumerate(queue, 1):
            current = queue[0].base_sha == tip and all(ahead.is_current for ahead in queue[:count])
            if current and is_green(self.repo.checks_on(group.sha)):
                self._note("the group's check", tuple(ahead.pull.number for ahead in queue[:count]), group.sha)

    def _note(self, by, numbers, after):
        tip, raced = self.repo.trunk_sha, _races(self.news, by, numbers)
        comments = sum(len(self.repo.pull(number).comments) for number in numbers)
        if after and (key := (numbers, tip, after, raced, comments)) not in self._noted:
            self._noted.add(key)
            self.all.append(Landing(by, numbers, tip, after, self.github.clock(), raced, False))

    def _about(self, event):
        """Returns the PR that an event is news about and whether it is news to the gate, or None if it is no news."""
        payload, truth = event.payload, self.truth
        if event.name == "push" and payload["ref"] == "refs/heads/main":
            before, after = payload["before"], payload["after"]
            effects = truth.files(before) != truth.files(after)
            return (None, effects) if effects or truth.config(before) != truth.config(after) else None
        if event.name == "pull_request" and (event.action == "reopened" or "base" in payload.get("changes", ())):
            return payload["number"], event.action == "reopened"
        if event.name == "issue_comment" and payload["comment"]["body"].startswith("@bot unwaive"):
            return payload["issue"]["number"], True
        return None


def _races(news, by, numbers):
    return any(one.number in (None, *numbers) and (one.to_gate or by != "the gate") for one in news)
