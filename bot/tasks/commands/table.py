"""The table of `@bot` commands: each one's options, permissions and handler."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from drperf.bot.model.commands import Command
from drperf.bot.tasks.commands import benchmark, bisect, explain, merge, usage, waive
from drperf.bot.tasks.commands.arguments import CommandArguments, OptionValue
from drperf.bot.tasks.commands.context import CommandContext


@dataclass(frozen=True)
class CommandSpec:
    """`execute` gets what `read` made of the arguments. Either may raise `CommandError` to refuse the command."""

    verb: str
    execute: Callable[[CommandContext, Any], None]
    read: Callable[[CommandArguments], Command] = lambda arguments: Command(verb=arguments.verb)
    options: Mapping[str, OptionValue] = field(default_factory=dict)
    max_names: int = 0
    """How many words it takes besides its options."""
    is_public: bool = False
    """Anyone may give it, on a closed PR too. Otherwise it needs write access and an open PR."""
    on_closed: bool = False
    """It needs write access, but no open PR."""
    on_any_commit: bool = False
    """It is safe even if the PR's head has moved since it was written."""
    reaction: str | None = None
    """Replaces the usual thumbs-up."""


COMMANDS = {
    spec.verb: spec
    for spec in (
        CommandSpec("benchmark", benchmark.benchmark, benchmark.read_benchmark, benchmark.OPTIONS),
        CommandSpec("explain", explain.explain, explain.read_explain, explain.OPTIONS, max_names=explain.MAX_CASES),
        # On a PR's own code, it runs only trees that have been measured already.
        CommandSpec(
            "bisect", bisect.bisect, bisect.read_bisect, bisect.OPTIONS, max_names=2, on_closed=True, on_any_commit=True
        ),
        CommandSpec("waive", waive.waive, waive.read_waive, {**waive.OPTIONS, "--reason": "text"}, max_names=1),
        CommandSpec("unwaive", waive.unwaive, waive.read_waive, waive.OPTIONS, max_names=1, on_any_commit=True),
        CommandSpec("cancel", benchmark.cancel, on_closed=True, on_any_commit=True),
        CommandSpec("merge", merge.merge, reaction="rocket"),
        CommandSpec("help", usage.show_help, is_public=True, on_any_commit=True),
    )
}
