"""`drperf calibrate`: tests whether this machine gives the right verdicts on changes that are known."""

import functools
import secrets
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console

from drperf.bot.cli.foreground import bad_cases, local_runner, stoppable
from drperf.bot.cli.options import Options, measuring_options
from drperf.bot.cli.outputs import OUTPUTS
from drperf.bot.cli.progress import console
from drperf.bot.cli.run import job_in_place
from drperf.bot.model.config import Config
from drperf.bot.report.calibration import print_calibration, words
from drperf.bot.report.escape import for_terminal
from drperf.bot.report.figures import elapsed
from drperf.perf.calibrate.calibration import EXIT_STATUS, Calibration, Plant
from drperf.perf.calibrate.calibrator import Calibrator, Workbench
from drperf.perf.calibrate.small_model import NAME, small_case
from drperf.perf.calibrate.steadying import Host, current_load
from drperf.perf.calibrate.trials import Trials
from drperf.perf.config import CONFIG_PATH
from drperf.perf.environments.checkouts import working_tree
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.measure.device import find_device, kind_of, slots_of, usable_cores
from drperf.perf.measure.setup import round_runner_for
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.evidence import RoundSpec
from drperf.perf.model.job import Job
from drperf.perf.model.results import Results
from drperf.perf.processes.scratch import scratch_folder


def _without(*flags: str) -> Callable[[click.Command], click.Command]:
    """Remove shared options that mean nothing here. The command gets each as if it were not given."""

    def remove(command: click.Command) -> click.Command:
        removed = (param for param in command.params if isinstance(param, click.Option) and param.opts[0] in flags)
        unset = {str(param.name): False if param.is_flag else None for param in removed}
        command.params = [param for param in command.params if param.name not in unset]
        command.callback = command.callback and functools.partial(command.callback, **unset)
        return command

    return remove


@_without("--fail-fast", "--dry-run", "--out", *(flag for flag in OUTPUTS if flag != "--json"))
@click.command("calibrate")
@click.option("--small-only", is_flag=True, help="Only the built-in small model, even where there is a config.")
@measuring_options
def command(options: Options, small_only: bool) -> None:
    """Test this machine with known changes: nothing, a 5% slowdown, a wrong output and a pinned size.

    They are planted in a small model, and in your own cases if there is a config. Your checkout is never changed.
    Exits 0 where every verdict is right, 1 where one is wrong, and 3 where one is undecided.
    """
    if small_only and _names_cases(options):
        raise InputError("--small-only leaves out the cases that the other options name. Give one or the other.")
    with ExitStack() as held:
        has_own = not small_only and (_names_cases(options) or _has_config())
        job, own = held.enter_context(_own_cases(options)) if has_own else (_bare_job(options), None)
        device = kind_of(find_device(job.device, job.python), job.python)
        tree, plants = (held.enter_context(scratch_folder()) for _ in range(2))
        case = small_case(options.selection, device, tree)
        alone = Comparison(trees=(Tree(tree=NAME),), cases=(case,), runner=job.comparison.runner)
        small = _workbench(job.model_copy(update={"comparison": alone}), tree)
        cores = usable_cores()
        calibrator = Calibrator(small, own, device, slots_of(device, job.python), Host(cores, current_load(cores)))
        with stoppable(options.budget) as stop:
            calibrator.run(plants, job.budget, functools.partial(_show_round, time.monotonic(), Counter()))
    calibration = calibrator.result(stop.why or None)
    try:
        print_calibration(Console(highlight=False), calibration, has_own)
    finally:
        _write(calibration, options.files.get("--json"))
    if own and (bad := _bad_cases(own.trials)):
        raise InputError("\n".join(bad))
    sys.exit(EXIT_STATUS[calibration.outcome])


def _names_cases(options: Options) -> bool:
    selection = options.selection
    return bool(options.config or selection.suites or selection.only or selection.pattern or selection.sizes)


def _has_config() -> bool:
    top = Git(Path.cwd()).ask("rev-parse", "--show-toplevel")
    return any((Path(folder) / CONFIG_PATH).exists() for folder in (Path.cwd(), top) if folder)


@contextmanager
def _own_cases(options: Options) -> Iterator[tuple[Job, Workbench]]:
    """Yield the working tree's job. A git checkout is measured in a temporary copy, as by `compare`."""
    job, root = job_in_place(replace(options, files={}), gaps=False, rounds=None)
    top = Git(root).ask("rev-parse", "--show-toplevel")
    if not (top and Path(top) == root):
        yield job, _workbench(job, root)
        return
    with working_tree(Git(root)) as (view, tree):
        trees = (job.comparison.trees[0].model_copy(update={"tree": tree}),)
        job = job.model_copy(update={"comparison": job.comparison.model_copy(update={"trees": trees})})
        yield job, _workbench(job, view)


def _bare_job(options: Options) -> Job:
    device = find_device(options.device, options.python)
    return Job(
        comparison=Comparison(trees=(), cases=(), runner=local_runner(device)),
        seed=secrets.randbits(32),
        budget=Config().budget if options.budget is None else options.budget,
        device=device,
        python=options.python,
    )


def _workbench(job: Job, source: Git | Path) -> Workbench:
    trials = Trials(job.comparison.cases, job.comparison.runner)
    return Workbench(trials, lambda: round_runner_for(job, source, lambda _: None, has_one_tree=True))


def _show_round(started: float, counts: Counter[object], plant: Plant | None, spec: RoundSpec) -> None:
    counts[spec.case.name, plant] += 1
    text = words("progress", spec.case.name, plant, counts[spec.case.name, plant])
    console.print(f"{elapsed(time.monotonic() - started)} {for_terminal(text)}", style="dim")


def _bad_cases(trials: Trials) -> list[str]:
    trial = trials.trial("nothing")
    results = Results.of(trial.comparison, tuple(trial.rounds), trial.judged())
    return list(bad_cases(results, ("missing", "bad_case", "load")))


def _write(calibration: Calibration, file: Path | None) -> None:
    try:
        with suppress(BrokenPipeError):
            if file:
                file.write_text(calibration.model_dump_json(indent=1) + "\n", "utf-8")
    except OSError as error:
        raise InputError(f"--json: {file} cannot be written: {error.strerror}.") from None
