"""Maps each runner `kind` in the config to its class."""

from drperf.bot.runners.actions import ActionsRunner
from drperf.bot.runners.interface import RunnerFactory
from drperf.bot.runners.local import LocalRunner

RUNNERS: dict[str, RunnerFactory] = {"local": LocalRunner, "actions": ActionsRunner}
