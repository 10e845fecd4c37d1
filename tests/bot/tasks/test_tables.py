"""A new command or kind of task is added everywhere that it must be."""

import re
from typing import get_args

from drperf.bot.model.config import Config
from drperf.bot.model.tasks import TaskKind
from drperf.bot.report.templates import render
from drperf.bot.tasks.commands.table import COMMANDS
from drperf.bot.tasks.dispatch import HANDLERS


def test_the_help_reply_lists_every_command_and_no_other():
    reply = render("replies/help.md", bot="@drperf", config=Config())
    assert set(re.findall(r"^\| `([\w-]+)", reply, re.MULTILINE)) == set(COMMANDS)


def test_every_kind_of_task_has_a_handler():
    """`pull` tasks are run in batches, by the dispatcher itself."""
    assert {*HANDLERS, "pull"} == set(get_args(TaskKind))
