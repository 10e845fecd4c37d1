"""`drperf compare`: judges a change against its merge base, with no server and no GitHub."""

import itertools
import secrets
from collections.abc import Sequence
from contextlib import nullcontext

import click
from rich.console import Console

from drperf.bot.cli.foreground import finish, local_runner, measure, nothing_selected
from drperf.bot.cli.judged import judged_cases, policies, user_errors
from drperf.bot.cli.options import Options, measuring_options
from drperf.bot.cli.progress import console
from drperf.bot.cli.revisions import revisions
from drperf.bot.clock import Clock
from drperf.bot.model.config import Config
from drperf.bot.report.bisection import print_guilty_hunks
from drperf.bot.report.terminal import print_compare
from drperf.perf.config import CONFIG_PATH, NoMatch, parse_config, select_cases
from drperf.perf.config.versus import edited_settings
from drperf.perf.environments.changes import environment_changes, uninstalled_compiler
from drperf.perf.environments.checkouts import writable_view
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.measure.device import find_device
from drperf.perf.model.case import Case, Device
from drperf.perf.model.comparison import Comparison, Pair, Tree, Versus
from drperf.perf.model.environment import Environment
from drperf.perf.model.job import Job
from drperf.perf.model.results import Results


@click.command("compare")
@click.argument("base", required=False)
@click.argument("head", required=False)
@click.option("--stack", is_flag=True, help="Judge each commit between them as well.")
@click.option(
    "--failing-only", is_flag=True, help="With --out, write only cells that newly fail, of up to three cases."
)
@click.option("--no-explain", is_flag=True, help="Give the verdict without looking for obstacles and fixes.")
@click.option("--always-time", is_flag=True, help="Time every cell, even one that is provably the same program.")
@click.option("--hunks", is_flag=True, help="If the change is blocked, find the hunks that are guilty.")
@measuring_options
def command(
    options: Options,
    base: str | None,
    head: str | None,
    stack: bool,
    failing_only: bool,
    no_explain: bool,
    always_time: bool,
    hunks: bool,
) -> None:
    """Judge HEAD (default: the working tree) against its merge base with BASE (default: trunk).

    Your checkout is never changed. Exits 1 where a finding blocks, and 3 where there is no result.
    """
    with (
        revisions(base, head, stack) as (checkout, trees),
        writable_view(checkout) if hunks else nullcontext(checkout) as git,
    ):
        policy, head_config = policies(git, trees, options)
        python = options.python or policy.environment.python
        device = find_device(options.device, python)
        comparison = Comparison(
            trees=tuple(trees),
            pairs=_pairs(git, trees, policy.environment),
            cases=(),
            runner=local_runner(device),
            quarantine=policy.quarantine_on(Clock().today()),
        )
        try:
            cases, added = judged_cases(policy, head_config, options, device)
        except NoMatch as error:
            nothing_selected(comparison, options, str(error))
        *lower, top = comparison.pairs
        pairs = (*lower, top.model_copy(update={"added": added}))
        cases = tuple(case.changed(always_time=True) for case in cases) if always_time else cases
        versus = tuple(each for pair in pairs for each in _edited_settings(git, pair, cases, options, device))
        job = Job(
            comparison=comparison.model_copy(update={"cases": cases, "pairs": pairs, "versus": versus}),
            fails_fast=options.fail_fast,
            explains_failures=not (no_explain or options.fail_fast),
            seed=secrets.randbits(32),
            budget=policy.budget if options.budget is None else options.budget,
            device=device,
            python=python,
        )
        changes = environment_changes(git, trees[0].tree, trees[-1].tree, policy.environment)
        results = measure(job, git, options, failing_only=failing_only, finds_hunks=hunks)
    if _only_the_base_lacks_the_cases(results):
        console.print(
            "The merge base has none of these cases, so there is nothing to compare with. Push them to trunk, "
            "or name a BASE that has them, as in `drperf compare HEAD`."
        )

    def show(stdout: Console) -> None:
        print_compare(stdout, results, changes, options.out)
        print_guilty_hunks(stdout, results)

    finish(results, options, show, user_errors(results))


def _pairs(git: Git, trees: Sequence[Tree], environment: Environment) -> tuple[Pair, ...]:
    return tuple(
        Pair(
            base=base.tree,
            head=head.tree,
            merge_base=trees[0].tree,
            below=tuple(range(index)),
            uninstalled=uninstalled_compiler(git, base.tree, head.tree, environment),
        )
        for index, (base, head) in enumerate(itertools.pairwise(trees))
    )


def _edited_settings(git: Git, pair: Pair, cases: Sequence[Case], options: Options, device: Device) -> list[Versus]:
    old, new = (git.read(tree, CONFIG_PATH) for tree in (pair.base, pair.head))
    if not (old and new) or old == new:
        return []
    try:
        before, after = (
            select_cases(parse_config(text, CONFIG_PATH, Config), options.selection, device) for text in (old, new)
        )
    except InputError:  # the config that judges has been checked already
        return []
    return list(edited_settings(before, after, cases, pair.head))


def _only_the_base_lacks_the_cases(results: Results) -> bool:
    samples = (sample for taken in results.rounds for sample in taken.samples)
    missing = {(s.tree == results.trees[0].tree, bool(s.fault and s.fault.cause == "missing")) for s in samples}
    return results.outcome == "no_result" and missing == {(True, True), (False, False)}
