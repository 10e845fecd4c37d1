"""Gives each merge group a check that reports its PRs' results. Nothing is measured for a group."""

import re

from drperf.bot.merging.gate import Gate, gate_stack
from drperf.bot.model.check import CheckOutput
from drperf.bot.publish.check import publish_check
from drperf.bot.report.templates import render
from drperf.bot.tasks.context import TaskContext
from drperf.perf.model.findings import Outcome

QUEUE_BRANCHES = "gh-readonly-queue/"
_NUMBER = re.compile(r"/pr-(\d+)-\w+$")


def enqueue_merge_groups(context: TaskContext) -> None:
    if context.mirror.branches(QUEUE_BRANCHES):
        context.store.tasks.add("queue", context.clock.now())


def report_merge_groups(context: TaskContext) -> None:
    trunk = context.trunk
    if trunk is None:
        return
    context.mirror.fetch([f"refs/heads/{QUEUE_BRANCHES}"])
    branches = context.mirror.branches(QUEUE_BRANCHES)
    groups = {commit: int(found[1]) for branch, commit in branches.items() if (found := _NUMBER.search(branch))}
    gates = {
        commit: gate_stack(context.repository, context.app, trunk.policy, context.resolver.up_to(pull))
        for commit, number in groups.items()
        if (pull := context.resolver.open_pull(number))
    }
    for commit in gates:
        # A group is built on those ahead of it in the queue, and would land them too.
        held = context.mirror.git.run("rev-list", "--first-parent", "--reverse", f"{trunk.commit}..{commit}").split()
        rows = {row.pr: row for sha in dict.fromkeys([*held, commit]) if sha in gates for row in gates[sha].pulls}
        group = Gate(pulls=tuple(rows.values()))
        obstacle = group.in_the_way
        title = f"#{obstacle.pr} is in the way" if obstacle else "Every PR in the group passes"
        output = CheckOutput(title=title, summary=render("replies/merge_group.md", gate=group), text="")
        info, number = context.repository.info, obstacle.pr if obstacle else groups[commit]
        url = context.settings.pull_page(info.full_name, number) or f"{info.html_url}/pull/{number}"
        publish_check(context.repository, context.app, commit, "merge-group", _outcome(group), output, url)


def _outcome(group: Gate) -> Outcome:
    if group.may_land:
        return "pass"
    return "blocked" if any(row.state in ("blocked", "no_result") for row in group.pulls) else "pending"
