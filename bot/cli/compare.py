"""`drperf compare`: judges a change against its merge base, with no server and no GitHub."""

import itertools
import secrets
from collections.abc import Sequence

import click

from drperf.bot.cli.foreground import bad_cases, finish, local_runner, measure, nothing_selected
from drperf.bot.cli.options import Options, measuring_options, read_config
from drperf.bot.cli.progress import console
from drperf.bot.cli.revisions import revisions
from drperf.bot.clock import Clock
from drperf.bot.model.config import Config
from drperf.bot.plan.policy import cases_beyond, judging_config
from drperf.bot.report.terminal import print_compare
from drperf.perf.config import CONFIG_PATH, NoMatch, NothingSelected, parse_config, select_cases, suites_of
from drperf.perf.config.versus import edited_settings
from drperf.perf.environments.changes import environment_changes
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.measure.device import find_device
from drperf.perf.model.case import Case, Device
from drperf.perf.model.comparison import Comparison, Pair, Tree, Versus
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
@measuring_options
def command(
    options: Options,
    base: str | None,
    head: str | None,
    stack: bool,
    failing_only: bool,
    no_explain: bool,
    always_time: bool,
) -> None:
    """Judge HEAD (default: the working tree) against its merge base with BASE (default: trunk).

    Your checkout is never changed. Exits 1 where a finding blocks, and 3 where there is no result.
    """
    with revisions(base, head, stack) as (git, trees):
        policy, head_config = _policies(git, trees, options)
        python = options.python or policy.environment.python
        device = find_device(options.device, python)
        comparison = Comparison(
            trees=tuple(trees),
            pairs=_pairs(trees),
            cases=(),
            runner=local_runner(device),
            quarantine=policy.quarantine_on(Clock().today()),
        )
        try:
            cases, added = _cases(policy, head_config, options, device)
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
        results = measure(job, git, options, failing_only=failing_only)
    if _only_the_base_lacks_the_cases(results):
        console.print(
            "The merge base has none of these cases, so there is nothing to compare with. Push them to trunk, "
            "or name a BASE that has them, as in `drperf compare HEAD`."
        )
    finish(results, options, lambda stdout: print_compare(stdout, results, changes, options.out), _bad_cases(results))


def _pairs(trees: Sequence[Tree]) -> tuple[Pair, ...]:
    return tuple(
        Pair(base=base.tree, head=head.tree, merge_base=trees[0].tree, below=tuple(range(index)))
        for index, (base, head) in enumerate(itertools.pairwise(trees))
    )


def _policies(git: Git, trees: Sequence[Tree], options: Options) -> tuple[Config, Config | None]:
    """Return the config that judges, and the head's config if that differs."""
    if options.config:
        return read_config(options.config), None
    old, new = (git.read(tree.tree, CONFIG_PATH) for tree in (trees[0], trees[-1]))
    head_config = None if new is None else parse_config(new, CONFIG_PATH, Config)
    if old is None and head_config is None and not suites_of(Config(), options.selection):
        raise InputError(
            f"Neither side has {CONFIG_PATH}. Write it with `drperf init`, give --config FILE, "
            "or use a built-in suite with --suite huggingface."
        )
    if old is None or old == new:
        return head_config or Config(), None
    try:
        policy = parse_config(old, f"{CONFIG_PATH} at the merge base", Config)
    except InputError as error:
        if head_config is None:
            raise
        console.print(f"The merge base's config is invalid, so the head's is used. {error}")
        return head_config, None
    if head_config is None or policy != head_config or policy.policy_hash != head_config.policy_hash:
        console.print(f"This change edits {CONFIG_PATH}. It is judged by the merge base's, unless you give --config.")
    return policy, head_config


def _cases(
    policy: Config, head_config: Config | None, options: Options, device: Device
) -> tuple[tuple[Case, ...], tuple[Case, ...]]:
    """Return the cases that are judged, and those that the head adds."""

    def selected(config: Config) -> tuple[Case, ...]:
        return select_cases(config, options.selection, device, str(options.config or CONFIG_PATH))

    def selected_if_any(config: Config | None) -> tuple[Case, ...]:
        try:
            return selected(config) if config else ()
        except NothingSelected:
            return ()

    cases = selected(judging_config(policy, [head_config], lambda config: bool(selected_if_any(config))))
    return cases, cases_beyond(selected_if_any(head_config), cases)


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


def _bad_cases(results: Results) -> list[str]:
    """Return a message for each case that is the user's error (exit status 2) and not a finding.

    A case that fails to load on both sides counts as broken on trunk, unless all cases do.
    One that lacks a file or a package gives no result instead.
    """
    if results.outcome == "blocked":
        return []
    if any(finding.fault and finding.fault.lacks for finding in results.findings):
        return list(bad_cases(results, ("missing", "bad_case")))
    unloadable = list(bad_cases(results, ("missing", "bad_case", "load")))
    everything = len(unloadable) == len(results.comparison.cases)
    return unloadable if everything else list(bad_cases(results, ("missing", "bad_case")))
