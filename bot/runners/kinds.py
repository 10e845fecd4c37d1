"""The runner behind each `kind` of the config."""

from bot.runners.actions import ActionsRunner
from bot.runners.interface import RunnerFactory
from bot.runners.local import LocalRunner

RUNNERS: dict[str, RunnerFactory] = {"local": LocalRunner, "actions": ActionsRunner}
