"""The runner behind each `kind` of the config."""

from drperf.bot.runners.actions import ActionsRunner
from drperf.bot.runners.interface import RunnerFactory
from drperf.bot.runners.local import LocalRunner

RUNNERS: dict[str, RunnerFactory] = {"local": LocalRunner, "actions": ActionsRunner}
