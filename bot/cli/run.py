"""`drperf run`: measures the working tree."""

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from drperf.bot.cli.foreground import bad_cases, finish, local_runner, measure, nothing_selected
from drperf.bot.cli.options import Options, measuring_options, read_config, with_setting
from drperf.bot.model.config import Config
from drperf.bot.report.terminal import print_run
from drperf.perf.config import CONFIG_PATH, NoMatch, select_cases, suites_of
from drperf.perf.config.versus import versus_of
from drperf.perf.environments.checkouts import working_tree
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.measure.device import find_device
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Comparison, Tree, Versus
from drperf.perf.model.job import Job

_OPTIONS = [
    click.option("--compare-backed-unbacked", "gaps", is_flag=True, help="Give each case's gap, with an interval."),
    click.option("--rounds", type=click.IntRange(min=1), metavar="N", help="Take this many rounds, within the budget."),
    click.option(
        "--warm", is_flag=True, help="Keep compiler caches for later runs in this folder, and use those kept."
    ),
]


def run_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


@click.command("run")
@run_options
@click.option(
    "--versus",
    multiple=True,
    metavar="KEY=VALUE",
    help="Also time each case in turns with itself under this setting, such as dtype=bfloat16. May be repeated.",
)
@measuring_options
def command(options: Options, gaps: bool, rounds: int | None, warm: bool, versus: tuple[str, ...]) -> None:
    """Measure the working tree: compile each case, prove its mode, check its outputs and time it.

    Exits 1 where a cell failed or its mode was not proved.
    """
    results = measure(*job_in_place(options, gaps, rounds, versus), options, warm)
    bad = list(bad_cases(results, ("missing", "bad_case", "load")))
    finish(results, options, lambda console: print_run(console, results, gaps, options.out), bad)


def job_in_place(options: Options, gaps: bool, rounds: int | None, versus: Sequence[str] = ()) -> tuple[Job, Path]:
    """Return the job that measures the working tree, and that tree's folder."""
    root, in_git = _root(options.config)
    config, source = _config(root, options)
    python = options.python or config.environment.python
    device = find_device(options.device, python)
    selection = options.selection
    if gaps:
        modes: tuple[Mode, ...] = ("backed", "unbacked", *(selection.modes or ()))
        selection = selection.model_copy(update={"modes": modes})
    comparison = Comparison(trees=(_tree(root, in_git),), cases=(), runner=local_runner(device))
    try:
        cases = select_cases(config, selection, device, source)
    except NoMatch as error:
        nothing_selected(comparison, options, str(error))
    if gaps and not any(case.dynamic for case in cases):
        raise InputError(f"{cases[0].origin}.dynamic: a gap needs a dynamic size. Name one, like dynamic: [batch].")
    tree = comparison.trees[0].tree
    others = [(each, select_cases(config, with_setting(selection, each), device, source)) for each in versus]
    pairings = tuple(found for each, changed in others for found in _pairings(each, cases, changed, tree))
    job = Job(
        comparison=comparison.model_copy(update={"cases": cases, "versus": pairings}),
        fails_fast=options.fail_fast,
        at_least=rounds or 0,
        at_most=rounds or (None if gaps else 2),
        seed=secrets.randbits(32),
        budget=config.budget if options.budget is None else options.budget,
        device=device,
        python=python,
    )
    return job, root


def _pairings(setting: str, cases: Sequence[Case], changed: Sequence[Case], tree: str) -> list[Versus]:
    others = {case.name: case for case in changed}
    found = [each for case in cases if case.name in others and (each := versus_of(case, others[case.name], tree))]
    if not found:
        raise InputError(
            f"--versus: {setting} changes how no selected case runs. Give another value of "
            "dtype, autocast, backend, compile.mode, matmul_precision, env.NAME, args.NAME or a torch setting."
        )
    if not any(set(case.running_modes) & set(others[case.name].running_modes) for case in cases if case.name in others):
        raise InputError(f"--versus: with {setting}, none of these modes can run. Add --modes backed.")
    return found


def _root(config: Path | None) -> tuple[Path, bool]:
    """Return the folder that case paths are relative to, and whether it is a git checkout."""
    here = Path.cwd()
    if config and config.resolve().parent.name == ".github":
        here = config.resolve().parents[1]
    top = Git(here).ask("rev-parse", "--show-toplevel")
    if top and (Path(top) == here or not (here / CONFIG_PATH).exists()):
        return Path(top), True
    return here, False


def _config(root: Path, options: Options) -> tuple[Config, str]:
    if options.config:
        return read_config(options.config), str(options.config)
    if (root / CONFIG_PATH).exists():
        return read_config(root / CONFIG_PATH, CONFIG_PATH), CONFIG_PATH
    if suites_of(Config(), options.selection):
        return Config(), CONFIG_PATH
    raise InputError(
        f"{root / CONFIG_PATH} does not exist. Write it with `drperf init`, give --config FILE, "
        "or run a built-in suite with --suite huggingface."
    )


def _tree(root: Path, in_git: bool) -> Tree:
    if not in_git:
        return Tree(tree="working-tree", title="the working tree")
    with working_tree(Git(root)) as (git, tree):
        head = git.commit("HEAD")
        return Tree(tree=tree, commit=head if head and git.tree(head) == tree else None, title="the working tree")
