"""`drperf demo`."""

import signal
import sys
import tempfile
from pathlib import Path

import click
from rich.console import Console

from drperf.bot.demo.fake_github.errors import CommandFailed
from drperf.bot.demo.needs import missing_prerequisites
from drperf.bot.demo.page import print_published, render_page
from drperf.bot.demo.play import play
from drperf.bot.demo.published import expectations
from drperf.bot.report.screen import Screen
from drperf.perf.errors import InputError


@click.command("demo")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="drperf-demo",
    show_default=True,
    metavar="DIR",
    help="Where the page, demo.html, is written.",
)
def command(out: Path) -> None:
    """Show the whole product locally: three PRs, real compiles and timings, and the bot's comments and checks.

    It needs no account and no network. It exits 1 if the bot does not judge the PRs as they deserve.
    """
    if problems := missing_prerequisites():
        raise InputError("\n  ".join(["The demo cannot run here:", *problems]))
    page = out.absolute() / "demo.html"
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(f"--out: cannot write in {out}: {error.strerror}. Give another folder.") from None

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False)
    with tempfile.TemporaryDirectory(prefix="drperf-demo-", ignore_cleanup_errors=True) as folder:
        try:
            stack = play(Path(folder), console)
        except (CommandFailed, TimeoutError) as error:
            click.echo(f"drperf: the demo did not finish: {error}", err=True)
            sys.exit(3)

    screen, expected = Screen(console), expectations(stack)
    for pull in stack:
        print_published(screen, pull)
    screen.blank()
    for claim, holds in expected.items():
        screen.prose(f"✓ {claim}" if holds else f"✗ Not so: {claim}", style="green" if holds else "bold red")
    page.write_text(render_page(stack, expected), encoding="utf-8")
    screen.blank()
    screen.verbatim(f"The same as a page: {page}", style="bold")
    sys.exit(0 if all(expected.values()) else 1)
