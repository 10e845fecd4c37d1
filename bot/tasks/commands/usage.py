"""`help`."""

from drperf.bot.model.commands import Command
from drperf.bot.tasks.commands.context import CommandContext


def show_help(call: CommandContext, _: Command) -> None:
    call.reply("help", config=call.trunk.config, is_last_answer=call.is_last_answer)
