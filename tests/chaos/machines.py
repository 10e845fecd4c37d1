"""The machines behind GitHub Actions: they measure with simulated timings, land stacks, and break down."""

from tests.e2e.deployment import drperf, finish_shard, measured, shards_of
from tests.e2e.simulation import Fleet

BENCHMARK, LAND = "drperf-benchmark.yml", "drperf-land.yml"


class Machines:
    """`trouble` is the chance that a run goes wrong, as the next `outage` runs will. `broken` has those that did."""

    def __init__(self, people, story, dice):
        self.repo, self.landings, self.story, self.dice = people.repo, people.landings, story, dice
        self.fleet = Fleet()
        self.trouble = self.outage = 0
        self.broken = set()
        self._ends = {}

    @property
    def busy(self):
        """The runs that a living machine has."""
        return [run for run in self.repo.runs if run.status != "completed" and not run.ignores_cancel]

    def work(self):
        now = self.repo.github.clock()
        for run in self.busy:
            if now >= self._ends.setdefault(run, run.created_at + self.dice.choice((0, 0, 20, 100))):
                self._land(run) if run.workflow == LAND else self._measure(run)

    def _measure(self, run):
        *others, last = shards_of(run)
        for name in others:
            finish_shard(self.fleet, run, name)
        if not self.outage and self.dice.random() >= self.trouble:
            finish_shard(self.fleet, run, last)
            run.finish()
            self.story.tell("run measured", f"run {run.number}")
            return
        fates = ("dies",) if self.outage else ("dies", "dies halfway", "vanishes", "leaves no artifact")
        fate, self.outage = self.dice.choice(fates), max(0, self.outage - 1)
        self.story.tell(f"runner {fate}", f"run {run.number}")
        self.broken.add(run)
        if fate == "dies halfway":
            run.upload(last, dict(list(measured(self.fleet, run, last).items())[:1]))
        run.add_job(last)
        if fate == "vanishes":
            run.ignores_cancel = True
        else:
            run.finish("success" if fate == "leaves no artifact" else "failure")

    def _land(self, run):
        github, inputs = self.repo.github, run.inputs
        token = github.token_for("maintainer")
        arguments = inputs["pr"], "--repo", self.repo.full_name, "--commits", inputs["commits"]
        with self.landings.allowed_by("the gate"):
            result = drperf(github, "land", *arguments, GITHUB_TOKEN=token, DRPERF_LAND_TOKEN=token)
        self.story.tell("landing refused" if result.exit_code else "landed by merge", f"#{inputs['pr']}")
        run.finish("failure" if result.exit_code else "success")
