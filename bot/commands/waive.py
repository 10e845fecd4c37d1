"""`waive` and `unwaive`."""

from drperf.bot.commands.call import Call
from drperf.bot.commands.grammar import Mistake, Waive
from drperf.bot.commands.parse import nearest
from drperf.bot.reconcile.assess import Assessment
from drperf.perf.case import names_case
from drperf.perf.comparison import Waiver
from drperf.perf.findings import Finding


def waive(call: Call, command: Waive) -> None:
    """A waiver names findings that stand now, at their present size, so that it cannot excuse what comes later."""
    records = call.desk.records
    if command.case is None:
        waivers = [Waiver(by=call.login, reason=command.reason, head_tree=call.position.head.tree)]
    else:
        waivers = [
            Waiver(
                by=call.login,
                reason=command.reason,
                case=finding.case,
                mode=finding.mode,
                metric=finding.metric,
                signature=finding.signature,
                size=_size(finding),
            )
            for finding in _findings(call, command)
        ]
    with call.taking_effect():
        for index, waiver in enumerate(waivers):
            records.waivers.add(call.number, f"{call.name}-{index}", waiver, call.desk.clock.now())


def unwaive(call: Call, command: Waive) -> None:
    records = call.desk.records
    waivers = records.waivers.of(call.number)
    names = [name for name, waiver in waivers.items() if command.case is None or _covers(command, waiver)]
    if not names:
        raise Mistake("no_waiver", waived=sorted({waiver.case or "--all" for waiver in waivers.values()}))
    with call.taking_effect():
        records.waivers.withdraw(call.number, names, call.name)


def _findings(call: Call, command: Waive) -> list[Finding]:
    report = Assessment(call.desk, call.trunk, call.stack).reports[call.number]
    blocking = [finding for finding in report.findings if finding.blocks and finding.case]
    named = [finding for finding in blocking if _covers(command, finding)]
    own = [finding for finding in named if finding.from_pr is None]
    if waivable := [finding for finding in own if finding.verdict == "real" or finding.signature]:
        return waivable
    if own:
        raise Mistake("waive_all_instead", case=command.case)
    if named:
        raise Mistake("waive_lower", case=command.case, lower=named[0].from_pr)
    cases = sorted({finding.case for finding in blocking})
    known = any(names_case((command.case or "").lower(), finding.case.lower()) for finding in report.findings)
    raise Mistake("nothing_to_waive", case=command.case, nearest=None if known else nearest(command.case or "", cases))


def _covers(command: Waive, item: Finding | Waiver) -> bool:
    same_case = bool(command.case and item.case and names_case(command.case.lower(), item.case.lower()))
    return same_case and command.mode in (None, item.mode) and command.metric in (None, item.metric)


def _size(finding: Finding) -> float | None:
    if finding.metric in ("graph_breaks", "recompiles", "memory_growth"):
        return finding.new if isinstance(finding.new, int | float) else None
    return finding.change
