"""The whole of `.github/drperf.yml`: the policy, and the keys that only the bot reads."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, field_validator

from drperf.bot.model.path_filter import checked_pattern, named_paths
from drperf.bot.model.triage_config import TriageConfig
from drperf.perf.config import CONFIG_PATH, Policy
from drperf.perf.model.case import Device
from drperf.perf.units import Duration
from drperf.perf.value import Value, digest

MAX_PATHS = 500
MAX_RUNNERS = 50

Count = Annotated[int, Field(ge=1, lt=2**31, strict=True)]
WorkflowFile = Annotated[str, Field(pattern=r"^[\w.-]+\.ya?ml$")]


class Auto(Value):
    """When a PR is measured without a command. `paths` are patterns as in .gitignore; none means every path."""

    paths: Annotated[tuple[Annotated[str, Field(max_length=200)], ...], Field(max_length=MAX_PATHS)] = ()
    labels: tuple[str, ...] = ()
    drafts: bool = False
    quiet_period: Duration = 10
    cancel_stale: bool = True
    trunk: bool = True
    explain: bool = Field(default=True, description="Look for the cause and a fix of what blocks")
    bisect: bool = Field(default=True, description="Find the commit that made trunk worse, and tell its author")
    bisect_budget: Annotated[Duration, Field(gt=0)] = Field(default=3600, description="For each runner class, in a day")
    comment: Literal["always", "findings"] = "always"

    @field_validator("paths")
    @classmethod
    def _patterns(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(checked_pattern, paths))


class RunnerClass(Value):
    """A kind of machine. The results of two classes are never mixed."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,39}$")]
    kind: Literal["local", "actions"] = "local"
    device: Device | None = None
    labels: tuple[str, ...] = ("self-hosted",)
    shards: Annotated[Count, Field(le=256)] = 1
    jobs: Count = Field(default=1, description="How many jobs may be under way at once")
    workflow: WorkflowFile = "drperf-benchmark.yml"
    queue_timeout: Annotated[Duration, Field(gt=0)] = 7200
    python: str | None = None
    required: bool = Field(default=True, description="False runs it only on `benchmark --runner`, and it only informs")

    @property
    def known_device(self) -> Device | None:
        """An `actions` class is of GPUs unless it says otherwise. None leaves the choice to the machine."""
        return self.device or ("cuda" if self.kind == "actions" else None)


def class_name(key: str) -> str:
    """What people call the runner class that has this `Config.class_key`."""
    return key.partition("@")[0]


class CommandsConfig(Value):
    runs_per_hour: Count = 10


class MergeConfig(Value):
    """`checks` must have passed by name, beside Dr. Perf's own; any other check must only not be failing."""

    enabled: bool = False
    approvals: Annotated[int, Field(ge=0, strict=True)] = 1
    checks: tuple[str, ...] = ()
    workflow: WorkflowFile = "drperf-land.yml"


class Config(Policy):
    trunk: str | None = Field(default=None, description="The branch that PRs land on; None is the default branch")
    app: str = Field(default="drperf", description="The slug of the App whose check the gate believes")
    auto: Auto = Auto()
    runners: Annotated[tuple[RunnerClass, ...], Field(max_length=MAX_RUNNERS)] = (RunnerClass(name="local"),)
    commands: CommandsConfig = CommandsConfig()
    merge: MergeConfig = MergeConfig()
    triage: TriageConfig = TriageConfig()

    @field_validator("runners")
    @classmethod
    def _usable(cls, runners: tuple[RunnerClass, ...]) -> tuple[RunnerClass, ...]:
        if len({runner.name.lower() for runner in runners}) < len(runners):
            raise ValueError("two runner classes have one name; rename one")
        if not any(runner.required for runner in runners):
            raise ValueError(
                "no runner class is required, so nothing would be judged; list one without `required: false`"
            )
        return runners

    def __hash__(self) -> int:
        return hash(self.policy_hash)

    @property
    def policy_hash(self) -> str:
        """Names all that a verdict depends on. Comments, layout and keys that decide no verdict leave it alone."""
        policy = self.model_dump(mode="json", include=set(Policy.model_fields) - {"budget"}, exclude_defaults=True)
        runners = sorted(self.class_key(runner) for runner in self.required_runners)
        # A default that is written out overrides what stands above it.
        written = [layer.given("json") for layer in (self, *self.cases)]
        return digest([policy, written, runners, self.auto.paths])

    def class_key(self, runner: RunnerClass) -> str:
        """What a class's rounds and history are stored under. It changes with the machines behind the name."""
        labels = sorted({label.lower() for label in runner.labels}) if runner.kind == "actions" else None
        machines = [labels, runner.device, runner.python or self.environment.python]
        return runner.name if machines == [None] * 3 else f"{runner.name}@{digest(machines)[:8]}"

    def names_path(self) -> Callable[[str], bool]:
        """Return the test of whether the config names a path as part of the measured program."""
        program = {
            "model",
            "inputs",
            "command",
            "args",
            "env",
            "reset",
            "backend",
            "torch_config",
            "compile",
            "traffic",
        }
        layers = [layer.model_dump(include=program, exclude_defaults=True) for layer in (self, *self.cases)]
        references = [layer.accuracy.reference for layer in (self, *self.cases)]
        environment = self.environment.model_dump(include={"build", "pins", "install", "python"})
        return named_paths([CONFIG_PATH, layers, references, environment])

    @property
    def required_runners(self) -> list[RunnerClass]:
        return [runner for runner in self.runners if runner.required]

    def runner(self, name: str) -> RunnerClass | None:
        return next((runner for runner in self.runners if runner.name.lower() == name.lower()), None)
