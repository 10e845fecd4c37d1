"""Hours of pushes and commands: GitHub's limits, the time to a verdict, the backlog, and the server's memory."""

import bisect
import heapq
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

import requests

from benchmarks.load.fleet import finish_shard
from benchmarks.load.repository import DEPTHS
from benchmarks.load.scale import peak_memory
from benchmarks.load.site import Site, start_run
from drperf.bot.report.markdown import COMMENT_MARKER
from drperf.perf.model.job import Job
from tests.fake_github import Exchange, FakePull, FakeRun

KINDS = ("commands", "checks", "dispatches", "comments", "progress")
HOUR = 3600
# Hours, and pushes an hour at full size. A push is one PR's new head, so a stack of four makes four.
STEADY, PEAK = (2, 100), (1, 300)
COMMANDS_AN_HOUR, TRUNK_PUSHES_AN_HOUR = 10, 6
RUN_SECONDS = (600, 1200)


class Traffic:
    def __init__(self, site: Site) -> None:
        self._site, self._dice = site, site.dice
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._serial, self._runs = count(), 0
        self._pushed: list[list[FakePull]] = []
        self.pushes: list[float] = []
        self.requests: list[tuple[float, int, bool]] = []
        """Each one's time and status, and whether it is a write."""
        self.written: Counter[str] = Counter()
        self.runs: defaultdict[str, list[float]] = defaultdict(list)
        """By head, when its runs ended. Where one run leaves a cell open, the result comes with the next."""
        self.concluded: dict[str, float] = {}
        """By head, when its check first had a conclusion."""
        self.out_of_order = 0
        self.backlog: list[tuple[float, dict[str, int]]] = [(0, dict.fromkeys(KINDS, 0))]
        self.memory: list[float] = []
        self.waits: dict[str, list[tuple[float, float]]] = {"checks": [], "comments": []}
        """Each result's time, and the seconds until its verdict was out."""
        self._untold: dict[tuple[str, int], float] = {}

    def run(self, hours: float, rate: int) -> float:
        """Gives the time at which it ended."""
        start, share = self._site.clock.now(), self._site.size.tenths / 10
        for action, hourly in (
            (self._push, rate / statistics.fmean(DEPTHS)),
            (self._command, COMMANDS_AN_HOUR),
            (self._site.large.push_to_trunk, TRUNK_PUSHES_AN_HOUR),
        ):
            for _ in range(round(hours * hourly * share)):
                self._at(start + self._dice.uniform(0, hours * HOUR), action)
        while self._site.clock.now() < start + hours * HOUR:
            self._advance()
        return self._site.clock.now()

    def drain(self) -> None:
        deadline = self._site.clock.now() + 6 * HOUR
        while self._agenda or self._untold or any(self.backlog[-1][1].values()):
            self._advance()
            if self._site.clock.now() > deadline:
                raise RuntimeError(f"The backlog did not drain: {self.backlog[-1][1]}, {self._untold}")

    def _advance(self) -> None:
        site = self._site
        while self._agenda and self._agenda[0][0] <= site.clock.now():
            heapq.heappop(self._agenda)[2]()
        due = site.step()
        self._observe(site.take_requests())
        for run in site.repo.runs[self._runs :]:
            self._runs += 1
            if run.status != "completed":
                for name, job in start_run(run).items():
                    self._at(site.clock.now() + self._dice.uniform(*RUN_SECONDS), partial(self._finish, run, name, job))
        site.skip_to(min([due, *(moment for moment, _, _ in self._agenda[:1])]))

    def _at(self, moment: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (moment, next(self._serial), action))

    def _push(self) -> None:
        """One in five is to a stack that was pushed lately, and may still be running."""
        again = self._pushed and self._dice.random() < 0.2
        stack = self._dice.choice(self._pushed[-20:] if again else self._site.large.stacks)
        self._pushed.append(stack)
        self._site.large.push(stack)
        self._forget(stack)
        self.pushes += [self._site.clock.now()] * len(stack)

    def _command(self) -> None:
        if self._pushed:
            pull = self._dice.choice(self._dice.choice(self._pushed[-20:]))
            self._site.repo.comment(pull.number, "maintainer", self._dice.choice(("@bot help", "@bot unwaive --all")))

    def _forget(self, stack: Sequence[FakePull]) -> None:
        """A verdict that a push overtook counts with the time that it had waited."""
        now = self._site.clock.now()
        for kind, waits in self.waits.items():
            waits += [(at, now - at) for pull in stack if (at := self._untold.pop((kind, pull.number), None))]

    def _finish(self, run: FakeRun, name: str, job: Job) -> None:
        if run.status == "completed":
            return
        finish_shard(run, name, job)
        if all(one.status == "completed" for one in run.jobs):
            run.finish()
            repo, commits = self._site.repo, {tree.commit for tree in job.comparison.trees}
            for pull in (repo.pull(pair.pr) for pair in job.comparison.pairs if pair.pr):
                # A slowdown that the first shard showed has been told already.
                if pull.head_sha in commits and not any(check.conclusion for check in pull.checks):
                    self.runs[pull.head_sha].append(self._site.clock.now())
                    for kind in self.waits:
                        self._untold[kind, pull.number] = self._site.clock.now()

    def _observe(self, made: Sequence[Exchange]) -> None:
        self.requests += [(one.at, one.status, one.method != "GET") for one in made]
        writes = [(one, _kind(one)) for one in made if one.method != "GET" and one.path.startswith("/repos")]
        for one, kind in writes:
            self.written[kind] += 1
            if kind == "checks":
                self.concluded.setdefault(one.reply["head_sha"], one.at)
            if kind in self.waits and (at := self._untold.pop((kind, _number(one)), None)):
                self.waits[kind].append((at, one.at - at))
        if writes or self._site.clock.now() > self.backlog[-1][0] + 60:
            text = requests.get(f"{self._site.url}/metrics", timeout=60).text
            waiting = {kind: int(n) for kind, n in re.findall(r'drperf_writes_waiting\{kind="(\w+)"} (\d+)', text)}
            stuck = [index for index, kind in enumerate(KINDS) if waiting[kind] and self.backlog[-1][1][kind]]
            self.out_of_order += sum(KINDS.index(kind) > min(stuck, default=len(KINDS)) for _, kind in writes)
            self.backlog.append((self._site.clock.now(), waiting))
            self.memory.append(self._site.process.memory_info().rss / 2**20)


def _kind(write: Exchange) -> str:
    """Judged by what GitHub was sent."""
    if "/actions/" in write.path:
        return "dispatches"
    if "/check-runs" in write.path:
        return (
            "checks"
            if write.body.get("conclusion") in ("success", "failure")
            else _wording(write.body["output"]["title"])
        )
    body = write.body.get("body", "")
    return _wording(body) if body.startswith(COMMENT_MARKER) else "commands"


def _wording(text: str) -> str:
    unfinished = "Pending" in text or text == "Superseded"
    return "progress" if unfinished else "comments"


def _number(write: Exchange) -> int:
    """0 for an edit of a finished check."""
    if "/check-runs" in write.path:
        return int(write.reply["external_id"].removeprefix("pr-")) if "conclusion" in write.body else 0
    return int(write.reply["issue_url"].rpartition("/")[2])


def report(site: Site) -> None:
    site.take_requests()
    traffic, start = Traffic(site), site.clock.now()
    steady_end = traffic.run(*STEADY)
    peak_end = traffic.run(*PEAK)
    traffic.drain()
    print(f"### {site.size.name}\n")
    for name, begin, end in (("Steady", start, steady_end), ("Peak", steady_end, float("inf"))):
        hours = (min(end, peak_end) - begin) / HOUR
        print(f"{name}: {sum(begin <= at < end for at in traffic.pushes) / hours:.0f} pushes an hour for {hours:.1f} h")
        for kind, waits in traffic.waits.items():
            print(f"- result to {kind}: {_spread([seconds for at, seconds in waits if begin <= at < end])}")
        firsts = [
            (ends[0], traffic.concluded[head]) for head, ends in traffic.runs.items() if head in traffic.concluded
        ]
        print(f"- first run's end to check: {_spread([told - at for at, told in firsts if begin <= at < end])}")
    taken = Counter(map(len, traffic.runs.values()))
    print(f"\nHeads by the runs that their result took: {dict(sorted(taken.items()))}")
    made = traffic.requests
    print(f"\nRefused by GitHub: {sum(status >= 400 for _, status, _ in made)}. Most in any hour:")
    print(f"- writes: {_busiest([at for at, _, write in made if write])}")
    print(f"- requests: {_busiest([at for at, _, _ in made])}")
    print(
        f"- requests that GitHub counts, so without 304s: {_busiest([at for at, status, _ in made if status != 304])}"
    )
    print("\n| Writes | Made | Most waiting | Last waiting, in minutes after the pushes ended |\n|---|---|---|---|")
    for kind in KINDS:
        last = max((at for at, waiting in traffic.backlog if waiting[kind]), default=0)
        most = max(waiting[kind] for _, waiting in traffic.backlog)
        print(f"| {kind} | {traffic.written[kind]} | {most} | {f'{(last - peak_end) / 60:.0f}' if most else ''} |")
    print(f"\nWrites made while a more urgent kind waited: {traffic.out_of_order}")
    samples = traffic.memory
    fifths = [statistics.median(samples[n * len(samples) // 5 : (n + 1) * len(samples) // 5]) for n in range(5)]
    print(f"The server's memory in each fifth of the run: {', '.join(f'{mb:.0f}' for mb in fifths)} MB")
    print(f"Its peak: {peak_memory(site.process.pid)} MB\n", flush=True)


def _spread(waits: Sequence[float]) -> str:
    return f"median {statistics.median(waits):.0f} s, longest {max(waits):.0f} s, of {len(waits)}" if waits else "none"


def _busiest(times: Sequence[float]) -> int:
    return max((bisect.bisect_left(times, at + HOUR) - index for index, at in enumerate(times)), default=0)
