"""`explain [CASE]`. It chooses the cases, and then stores a request as `benchmark` does."""

from drperf.bot.model.commands import Benchmark, CommandError
from drperf.bot.model.report import PullReport
from drperf.bot.plan.policy import cases_of
from drperf.bot.plan.requested import runners_for
from drperf.bot.tasks.commands import benchmark
from drperf.bot.tasks.commands.arguments import CommandArguments
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.queue_job import device_of

OPTIONS = {option: value for option, value in benchmark.OPTIONS.items() if option not in ("--against", "--stack")}
MAX_CASES = 10
_FAILURES = ("real", "waived", "inherited", "broken_trunk")


def read_explain(arguments: CommandArguments) -> Benchmark:
    options = arguments.options | {"--only": [*arguments.names, *arguments.options.get("--only", ())]}
    command = benchmark.read_benchmark(CommandArguments(arguments.verb, [], options))
    return command.model_copy(update={"verb": "explain"})


def explain(call: CommandContext, command: Benchmark) -> None:
    """With no case named, explain those that the PR fails or adds, and if there are none, all."""
    stored = call.context.store.reports.get(call.entry.number)
    report = stored[1] if stored and stored[1].head.tree == call.entry.head.tree else None
    added = {case.name.lower(): case.name for each in (report.sections if report else ()) for case in each.pair.added}
    names = command.only
    if not (names or command.suites or command.pattern):
        names = tuple(dict.fromkeys((*_failing(report), *added.values())))[:MAX_CASES]
        config = call.trunk.config
        count = max((len(cases_of(config, device_of(each))) for each in runners_for(command, config)), default=0)
        if not names and count > MAX_CASES:
            raise CommandError("name_a_case", count=count)
    chosen = {
        "only": tuple(name for name in names if name.lower() not in added),
        "added": tuple(added[name.lower()] for name in names if name.lower() in added),
    }
    benchmark.benchmark(call, command.model_copy(update=chosen))


def _failing(report: PullReport | None) -> list[str]:
    """The names of the cases with a failure, the PR's own first. A command case's benchmarks are no cases."""
    if report is None:
        return []
    cases = {case.name for section in report.sections if not section.advisory for case in section.comparison.cases}
    failing = [each for each in report.findings if each.case in cases and each.verdict in _FAILURES]
    return [each.case or "" for each in sorted(failing, key=lambda each: _FAILURES.index(each.verdict))]
