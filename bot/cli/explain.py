"""`drperf explain`: measures the working tree as `run` does, and says why each cell fails or has a gap."""

import click

from drperf.bot.cli.foreground import bad_cases, finish, measure
from drperf.bot.cli.options import Options, measuring_options
from drperf.bot.cli.run import job_in_place, run_options
from drperf.bot.report.terminal import print_explain


@click.command("explain")
@run_options
@measuring_options
def command(options: Options, gaps: bool, rounds: int | None, warm: bool) -> None:
    """List every obstacle to each case's dynamic modes, try fixes on a copy, and find the causes of gaps.

    Your files are never changed: --out DIR gets the verified edits as fix.patch. Exits as `run` does.
    """
    job, root = job_in_place(options, gaps, rounds)
    results = measure(job.model_copy(update={"explains": True, "at_most": rounds}), root, options, warm)
    bad = list(bad_cases(results, ("missing", "bad_case", "load")))
    finish(results, options, lambda console: print_explain(console, results, options.out), bad)
