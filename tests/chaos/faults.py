"""What goes wrong, picked by dice. A fault is told in the story only when it really strikes."""

from collections import Counter
from unittest import mock

from drperf.bot.github import api, repository
from drperf.bot.store.repositories import LEASE_SECONDS
from tests.chaos.seams import Killed, Trap
from tests.e2e.world import BOT
from tests.fake_github.limits import Limits

# Where a trap is set, and the most seams of that kind that may pass first.
_READS = [("before BEGIN", 150), (" git ", 40), (" GET ", 20), ("GET /actions/", 4), ("GET /collaborators", 1)]
_WRITTEN = [("after (POST|PATCH)", 3), ("after POST .*/dispatches", 0), ("after POST /issues/N/comments", 0)]
_ANYWHERE = [
    *_READS,
    *_WRITTEN,
    ("before (POST|PATCH)", 3),
    ("before (INSERT|UPDATE|DELETE|COMMIT)", 60),
    ("before (INSERT|UPDATE) (commands|replies|requests|waivers|merges)", 2),
    ("before (INSERT|UPDATE) (jobs|rounds)", 4),
]
# GitHub takes no fencing token, so nothing can stop a server that freezes between its lease's check and its write.
_STALLS = [*_READS, ("after (POST|PATCH) /(issues|check|actions)", 3)]
# After a fault, the bot is given this long for a lease to run out and for its retries.
RECOVERY_SECONDS = LEASE_SECONDS + 60


class Faults:
    """`patches` is undone when the seed ends."""

    def __init__(self, seed, dice, patches):
        self.seed, self.dice, self._patches = seed, dice, patches
        self.github, self.story, self.seams = seed.github, seed.story, seed.seams
        self._switches = []
        self._database_back_at = self._limits_lift_at = 0
        self._hindered_until = float("-inf")
        self._read = Counter()

    def begin(self):
        self.seed.post.trouble = self.dice.choice((0, 0.1, 0.3, 0.6))
        self.seed.machines.trouble = self.dice.choice((0, 0.1, 0.2, 0.5))
        if self.dice.random() < 0.3:
            size = self.dice.choice((2, 3))
            # The bot asks for as many as GitHub gives, so it meets what it would at the 100th item.
            for module in (api, repository):
                self._patches.enter_context(mock.patch.object(module, "PAGE_SIZE", size))
            self.story.tell("tiny pages", f"of {size}")
        self._switch("run listed late", self.github.faults.list_runs_late(self.dice.choice((20, 80)), chance=0.4))

    def arm(self):
        weights = {
            self.kill: 6,
            self.stall: 3,
            self.race: 2,
            self.outage: 2,
            self.bad_gateway: 5,
            self.expire_tokens: 1,
            self.limit_writes: 1,
            self.spend_the_hour: 0.2,
            self.runner_outage: 0.5,
        }
        self.dice.choices(list(weights), list(weights.values()))[0]()

    def tick(self):
        now = self.github.clock()
        if self.seams.database.away and now >= self._database_back_at:
            self.seams.database.come_back()
        if now >= self._limits_lift_at:
            self.github.limits.writes_per_minute = Limits.writes_per_minute

    def is_hindering(self):
        """Says whether the bot is hindered now, or was within RECOVERY_SECONDS."""
        cluster, refused = self.seed.cluster, False
        for name in ("requests", "transfers"):
            log = getattr(self.github, name)
            refused |= any(one.faulted or one.status in (401, 403, 429) for one in log[self._read[name] :])
            self._read[name] = len(log)
        limited = self.github.limits.writes_per_minute != Limits.writes_per_minute
        if refused or limited or self.seams.database.away or len(cluster.answering) < len(cluster.nodes):
            self._hinder_for(0)
        return self.github.clock() < self._hindered_until + RECOVERY_SECONDS

    def _hinder_for(self, seconds):
        self._hindered_until = max(self._hindered_until, self.github.clock() + seconds)

    def end(self):
        self.seams.traps.clear()
        self.seed.post.trouble = self.seed.machines.trouble = 0
        self.github.faults.clear()
        self.github.faults.hold_webhooks()
        for kind, switch in self._switches:
            self.story.totals[kind] += switch.struck
        for status, kind in ((401, "expired token refused"), (403, "rate limit refused")):
            self.story.totals[kind] += sum(request.status == status for request in self.github.requests)

    def kill(self):
        def spring(node, seam):
            node.dead, node.back_at = True, self.github.clock() + self.dice.choice((0, 0, 30))
            self.story.tell("server killed", f"{node.name} {seam}")
            raise Killed

        self._set(_ANYWHERE, spring)

    def stall(self):
        def spring(node, seam):
            others = [other for other in self.seed.cluster.answering if other is not node]
            self.story.tell("server stalled beside another" if others else "server stalled", f"{node.name} {seam}")
            node.stalled = True
            self.seed.clock.sleep(LEASE_SECONDS + 1)
            for _ in range(self.dice.randint(1, 4)):
                if self.dice.random() < 0.4:
                    self.seed.people.act()
                self.seed.tick(self.dice.choice((15, 30, 70)))
            node.stalled = False
            self._hinder_for(0)
            self.story.lines.append(f"{'':10}{node.name} wakes")

        self._set(_STALLS, spring, holds_no_lock=True)

    def race(self):
        def spring(node, seam):
            self.story.tell("people act in mid-task", f"{node.name} {seam}")
            self.seed.people.act()
            self.seed.post.deliver()

        self._set([place for place in _STALLS if "BEGIN" not in place[0]], spring, holds_no_lock=True)

    def outage(self):
        def spring(node, seam):
            self.story.tell("database away", f"{node.name} {seam}")
            self._database_back_at = self.github.clock() + self.dice.choice((0, 10, 80))
            self.seams.database.go_away()

        self._set(_ANYWHERE, spring)

    def bad_gateway(self):
        writes = ["/dispatches", "/comments", "/check-runs", "/reactions|/cancel|/access_tokens", "."]
        reads = ["/actions/", "/pulls|/comments", "/check-runs", "/info/refs", "."]
        is_write, times = self.dice.random() < 0.7, self.dice.choice((1, 1, 2))
        method, path = ("POST|PATCH", self.dice.choice(writes)) if is_write else ("GET", self.dice.choice(reads))
        after = is_write and self.dice.random() < 0.6
        kind = f"502 {'after' if after else 'before'} a {'write' if is_write else 'read'}"
        self.story.lines.append(f"{'':10}from now, {times} x {kind} of {path}")
        self._switch(kind, self.github.faults.fail(method, path, after=after, times=times, actor=BOT))

    def expire_tokens(self):
        def spring(node, seam):
            self.story.tell("tokens expired", seam)
            self.github.expire_tokens()

        self._set(_ANYWHERE, spring)

    def limit_writes(self):
        self.github.limits.writes_per_minute = self.dice.randint(1, 3)
        self._limits_lift_at = self.github.clock() + 120
        self.story.tell("writes limited", f"to {self.github.limits.writes_per_minute} a minute")

    def spend_the_hour(self):
        meter, budget = self.github.meter, f"installation {self.seed.repo.installation.id}"
        for _ in range(meter.standing(budget)["remaining"] - self.dice.randint(0, 30)):
            meter.charge(budget, write=False)
        self._hinder_for(3600)
        self.story.tell("the hour's requests spent")

    def runner_outage(self):
        self.seed.machines.outage = self.dice.choice((3, 3, 4))
        self.story.tell("runner outage", f"for {self.seed.machines.outage} runs")

    def _set(self, places, spring, **options):
        where, most = self.dice.choice(places)
        self.seams.traps.append(Trap(where, self.dice.randint(0, most), spring, **options))

    def _switch(self, kind, switch):
        self._switches.append((kind, switch))
