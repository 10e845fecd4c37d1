"""`benchmark` and `cancel`. Both only record the wish; the reconciler starts and stops the jobs."""

from drperf.bot.commands.call import Call
from drperf.bot.commands.grammar import Benchmark, Mistake
from drperf.bot.commands.parse import nearest
from drperf.bot.config import Config
from drperf.bot.planning.plan import cases_of
from drperf.bot.reconcile.assess import runners_for
from drperf.bot.reconcile.work import device_of
from drperf.bot.stacks.survey import Position
from drperf.bot.store.commands import Request
from drperf.perf.config import select_cases
from drperf.perf.errors import InputError


def benchmark(call: Call, command: Benchmark) -> None:
    desk, config, now = call.desk, call.trunk.config, call.desk.clock.now()
    if len(desk.records.requests.runs_by(call.login, now - 3600)) >= config.commands.runs_per_hour:
        raise Mistake("too_many_runs", limit=config.commands.runs_per_hour)
    if call.position.problem:
        raise Mistake("cannot_run", error=call.position.problem)
    command = _checked(command, config)
    if command.against:
        commit = desk.mirror.resolve(command.against)
        if commit is None:
            raise Mistake("no_ref", ref=command.against)
        command = command.model_copy(update={"against_commit": commit})
    positions = _reach(call) if command.stack else [call.position]
    with call.taking_effect():
        for position in positions:
            request = Request(call.name, call.login, command)
            desk.records.requests.add(position.number, position.pull.head.sha, request, now)
            if command.plain:
                desk.records.jobs.forgive(position.number)


def cancel(call: Call) -> None:
    """A stack is one job, so all of it stops."""
    with call.taking_effect():
        for position in call.stack:
            request = Request(call.name, call.login, None)
            call.desk.records.requests.add(position.number, position.pull.head.sha, request, call.desk.clock.now())


def _reach(call: Call) -> list[Position]:
    """The whole stack, less any stranger's commit that the commented one does not hold: that needs its own command."""
    held = [call.position]
    for lower in reversed(call.stack):
        if lower.number in call.position.below and held[-1].sits_on(lower):
            held.append(lower)
    strangers = {
        p.number for p in call.stack if p not in held and (p.pull.from_fork or not call.desk.trusts(p.pull.user.login))
    }
    return [p for p in call.stack if p in held or not strangers & {p.number, *p.below}]


def _checked(command: Benchmark, config: Config) -> Benchmark:
    """Refuses what could not run, and gives names in the config's own letter case."""
    runners = runners_for(command, config)
    if not runners:
        known = [runner.name for runner in config.runners]
        raise Mistake(
            "unknown", what="runner", word=command.runner, nearest=nearest(command.runner or "", known), known=known
        )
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
        raise Mistake("cannot_run", error=str(error)) from None
    return command
