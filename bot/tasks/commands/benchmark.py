"""`benchmark` and `cancel`. Both only store a request; the next sync of the stack starts or stops the jobs."""

from typing import get_args

from pydantic import ValidationError

from drperf.bot.model.commands import Benchmark, Command, CommandError, RunRequest
from drperf.bot.model.config import Config
from drperf.bot.model.stack import StackEntry
from drperf.bot.plan.policy import cases_of
from drperf.bot.plan.requested import runners_for
from drperf.bot.tasks.commands.arguments import CommandArguments, OptionValue, nearest, one_of
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.queue_job import device_of
from drperf.perf.config import select_cases
from drperf.perf.config.schema import CaseSettings
from drperf.perf.errors import InputError
from drperf.perf.model.case import Mode

OPTIONS: dict[str, OptionValue] = {
    **dict.fromkeys(("--suite", "--only", "-k", "--modes", "--backend"), "word"),
    "--training": "nothing",
    "--runner": "word",
    "--against": "word",
    "--stack": "nothing",
}


def read_benchmark(arguments: CommandArguments) -> Benchmark:
    backend = arguments.value("--backend")
    return Benchmark(
        suites=tuple(suite.lower() for suite in arguments.values("--suite")),
        only=arguments.values("--only"),
        pattern=arguments.value("-k"),
        modes=tuple(one_of(mode, get_args(Mode), "mode") for mode in arguments.values("--modes")),
        backend=_backend(backend) if backend else None,
        training="--training" in arguments.options,
        runner=arguments.value("--runner"),
        against=arguments.value("--against"),
        stack="--stack" in arguments.options,
    )


def benchmark(call: CommandContext, command: Benchmark) -> None:
    context, config, now = call.context, call.trunk.config, call.context.clock.now()
    require_runs_left(call)
    if call.entry.problem:
        raise CommandError("cannot_run", error=str(call.entry.problem))
    command = validated(command, config)
    if command.against:
        commit = context.mirror.resolve(command.against)
        if commit is None:
            raise CommandError("no_ref", ref=command.against)
        command = command.model_copy(update={"against_commit": commit})
    entries = _covered_entries(call) if command.stack else [call.entry]
    with call.transaction():
        for entry in entries:
            request = RunRequest(call.name, call.login, command)
            context.store.requests.add(entry.number, entry.pull.head.sha, request, now)
            if command.plain:
                context.store.jobs.reset_retries(entry.number)


def cancel(call: CommandContext, _: Command) -> None:
    """Cancel every PR of the stack, since a stack is measured as one job, and the bisections asked for on them."""
    store, now, stack = call.context.store, call.context.clock.now(), call.stack if call.pull.open else []
    numbers = {call.number, *(entry.number for entry in stack)}
    orders = [order for order in store.bisections.open() if order.asker and order.asker.number in numbers]
    if not (stack or orders):
        raise CommandError("closed")
    with call.transaction():
        for entry in stack:
            store.requests.add(entry.number, entry.pull.head.sha, RunRequest(call.name, call.login, None), now)
        for order in orders:
            store.bisections.finish(order)
            store.tasks.add("bisect", now)


def require_runs_left(call: CommandContext) -> None:
    limit = call.trunk.config.commands.runs_per_hour
    if len(call.context.store.requests.runs_by(call.login, call.context.clock.now() - 3600)) >= limit:
        raise CommandError("too_many_runs", limit=limit)


def _covered_entries(call: CommandContext) -> list[StackEntry]:
    """Return the PRs that `--stack` covers. Untrusted code needs its own command, unless this PR contains it."""
    contained = [call.entry]
    for lower in reversed(call.stack):
        if lower.number in call.entry.below and contained[-1].sits_on(lower):
            contained.append(lower)
    untrusted = {
        entry.number
        for entry in call.stack
        if entry not in contained and (entry.pull.from_fork or not call.context.trusts(entry.pull.user.login))
    }
    return [entry for entry in call.stack if entry in contained or not untrusted & {entry.number, *entry.below}]


def validated(command: Benchmark, config: Config) -> Benchmark:
    """Return the command with case names spelled as in the config. Raises `CommandError` if it cannot run."""
    runners = runners_for(command, config)
    if not runners:
        known = [runner.name for runner in config.runners]
        suggestion = nearest(command.runner or "", known)
        raise CommandError("unknown", what="runner", word=command.runner, nearest=suggestion, known=known)
    if command.plain:
        return command
    try:
        for runner in runners:
            device = device_of(runner)
            wide = command.selection.model_copy(update={"only": (), "pattern": None})
            cases = select_cases(config, wide, device) if command.suites else cases_of(config, device)
            names = {name.lower(): name for case in cases for name in (case.name, case.name.partition("[")[0])}
            command = command.model_copy(update={"only": tuple(names.get(n.lower(), n) for n in command.only)})
            select_cases(config, command.selection, device)
    except InputError as error:
        raise CommandError("cannot_run", error=str(error)) from None
    return command


def _backend(name: str) -> str:
    """Return a valid backend's name. A file's function keeps its letter case."""
    try:
        return CaseSettings(backend=name if ":" in name else name.lower()).backend
    except ValidationError as error:
        raise CommandError("cannot_run", error=f"--backend: {error.errors()[0]['ctx']['error']}") from None
