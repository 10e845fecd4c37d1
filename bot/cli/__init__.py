"""The `drperf` command. Each subcommand is the `command` of a module here, imported only when it is used."""

import difflib
import importlib
import io
import sys
import traceback
from typing import Any

import click

from drperf.bot.cli.pipes import survive_closed_pipes
from drperf.bot.report.escape import for_terminal
from drperf.perf.errors import InputError

COMMANDS = {
    "run": "Measure the working tree.",
    "compare": "Judge a change against its merge base.",
    "bisect": "Find the commit and the hunks that caused a regression.",
    "explain": "List a case's obstacles, try fixes, and find the cause of a gap.",
    "calibrate": "Test whether this machine gives the right verdicts on known changes.",
    "diff": "Judge two saved result files, ours or another tool's.",
    "export": "Write a saved result file in PyTorch's formats.",
    "triage": "List the failures in a CI log or a JUnit report.",
    "serve": "Run the GitHub bot.",
    "gate": "Say whether a PR, with every open PR under it, may land.",
    "land": "Gate a ghstack stack, and land exactly the gated commits.",
    "report": "Post the comment and check for a saved comparison, with no server.",
    "fetch": "Fetch a PR's stack and trunk's config for `compare`, with no server.",
    "init": "Write the config, the workflows and the App's manifest.",
    "doctor": "Check the set-up, and give the fix for each fault.",
    "demo": "Show the whole product locally.",
    "artifacts": "Download the wheels that a job needs, on a runner.",
    "measure": "Execute a job for the bot, on a runner.",
}


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        survive_closed_pipes()
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            nearest = difflib.get_close_matches(cmd_name.lower(), COMMANDS, n=1)
            ctx.fail(f"No such command {cmd_name!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else ""))
        command: click.Command = importlib.import_module(f"drperf.bot.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        # Python and click would exit 1 on a crash or on Ctrl-C, and 1 means that a finding blocks.
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(for_terminal(f"drperf: {error}"), err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo("drperf: interrupted", err=True)
            sys.exit(3)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception:
            click.echo(for_terminal(traceback.format_exc().rstrip()), err=True)
            click.echo("drperf: this is a fault in Dr. Perf; there is no result.", err=True)
            sys.exit(3)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="drperf")
def main() -> None:
    """Dr. Perf tells whether a change made compiled PyTorch models slower, wrong or less dynamic.

    Exit status: 0 nothing blocks; 1 a finding blocks; 2 bad usage, config or input; 3 no result.
    """
