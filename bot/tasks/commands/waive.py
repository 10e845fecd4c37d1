"""`waive` and `unwaive`."""

import math
from typing import get_args

from drperf.bot.model.commands import Command, CommandError
from drperf.bot.model.config import Config
from drperf.bot.model.report import PullReport
from drperf.bot.model.waivers import finding_key, is_failure, is_missing, waiver_of
from drperf.bot.plan.planner import plan_stack
from drperf.bot.plan.policy import cases_of
from drperf.bot.tasks.commands.arguments import CommandArguments, OptionValue, nearest, one_of
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.load_snapshot import load_snapshot
from drperf.bot.tasks.queue_job import device_of
from drperf.perf.model.case import Mode, names_case
from drperf.perf.model.comparison import Waiver
from drperf.perf.model.findings import Finding
from drperf.perf.model.metrics import Metric

OPTIONS: dict[str, OptionValue] = {"--mode": "word", "--metric": "word", "--all": "nothing"}


class Waive(Command):
    """A `waive` or an `unwaive`. With no `case`, it is `--all`."""

    case: str | None = None
    mode: Mode | None = None
    metric: Metric | None = None
    reason: str = ""


def read_waive(arguments: CommandArguments) -> Waive:
    mode, metric, is_all = arguments.value("--mode"), arguments.value("--metric"), "--all" in arguments.options
    if bool(arguments.names) == is_all or (is_all and (mode or metric)):
        raise CommandError("case_or_all", verb=arguments.verb)
    if arguments.verb == "waive" and "--reason" not in arguments.options:
        raise CommandError("no_reason")
    return Waive(
        verb=arguments.verb,
        case=next(iter(arguments.names), None),
        mode=one_of(mode, get_args(Mode), "mode") if mode else None,
        metric=one_of(metric.replace("-", "_"), get_args(Metric), "metric") if metric else None,
        reason=" ".join(arguments.options.get("--reason", [])),
    )


def waive(call: CommandContext, command: Waive) -> None:
    """Waive the matching findings at their present size, so that a later or larger regression still blocks."""
    store, report = call.context.store, _report(call)
    everything = [finding for finding in report.findings if is_failure(finding) or is_missing(finding)]
    findings = everything if command.case is None else _findings(report, command)
    shown_since = store.pulls.memory(call.number).shown_since
    # GitHub's times are whole seconds.
    if any(shown_since.get(finding_key(report, f), math.inf) >= call.message.written_at + 1 for f in findings):
        store.tasks.add("pull", call.context.clock.now(), call.number)
        raise CommandError("not_seen")
    waivers = [
        waiver_of(finding, call.login, command.reason) for finding in findings if command.case or is_failure(finding)
    ]
    if command.case is None:
        missing = _missing_cases(report, call.trunk.config)
        trees = {"head_tree": report.head.tree, "base_tree": report.base and report.base.tree}
        waivers = [Waiver(by=call.login, reason=command.reason, seen=tuple(waivers), missing=missing, **trees)]
    with call.transaction():
        for index, waiver in enumerate(waivers):
            store.waivers.add(call.number, f"{call.name}-{index}", waiver, call.context.clock.now())


def unwaive(call: CommandContext, command: Waive) -> None:
    store = call.context.store
    waivers = store.waivers.of(call.number)
    names = [name for name, waiver in waivers.items() if command.case is None or _covers(command, waiver)]
    if not names:
        raise CommandError("no_waiver", waived=sorted({waiver.case or "--all" for waiver in waivers.values()}))
    with call.transaction():
        store.waivers.withdraw(call.number, names, call.name)


def _missing_cases(report: PullReport, config: Config) -> tuple[str, ...]:
    """Return the names of the cases with no result. Where the whole PR has none, that is all that trunk has now."""
    names = {finding.case for finding in report.findings if is_missing(finding)}
    if "" in names:
        names |= {case.name for runner in config.required_runners for case in cases_of(config, device_of(runner))}
    return tuple(sorted(names))


def _report(call: CommandContext) -> PullReport:
    return plan_stack(load_snapshot(call.context, call.trunk, call.stack)).reports[call.number]


def _findings(report: PullReport, command: Waive) -> list[Finding]:
    blocking = [finding for finding in report.findings if finding.blocks and finding.case]
    named = [finding for finding in blocking if _covers(command, finding)]
    own = [finding for finding in named if finding.from_pr is None]
    if waivable := [finding for finding in own if finding.verdict == "real" or finding.signature]:
        return waivable
    if own:
        raise CommandError("waive_all_instead", case=command.case)
    if named:
        raise CommandError("waive_lower", case=command.case, lower=named[0].from_pr)
    cases = sorted({finding.case for finding in blocking})
    known = any(names_case((command.case or "").lower(), finding.case.lower()) for finding in report.findings)
    suggestion = None if known else nearest(command.case or "", cases)
    raise CommandError("nothing_to_waive", case=command.case, nearest=suggestion)


def _covers(command: Waive, item: Finding | Waiver) -> bool:
    same_case = bool(command.case and item.case and names_case(command.case.lower(), item.case.lower()))
    return same_case and command.mode in (None, item.mode) and command.metric in (None, item.metric)
