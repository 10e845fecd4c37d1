"""Acts on a finished order: records the culprits, tells their authors, answers the asker, and announces recovery."""

from collections import defaultdict
from collections.abc import Sequence

from drperf.bot.model.bisections import BisectOrder, Blame
from drperf.bot.model.github import Pull
from drperf.bot.report.bisection import guilty_commits, render_bisection
from drperf.bot.store.outbox import Reply
from drperf.bot.tasks.bisect.landing import landing_of
from drperf.bot.tasks.bisect.returned import checked
from drperf.bot.tasks.bisect.watch import awaiting_recovery, is_ancestor
from drperf.bot.tasks.context import TaskContext
from drperf.perf.judge import judge
from drperf.perf.judge.waivers import is_waived
from drperf.perf.model.bisection import Bisection, Culprit
from drperf.perf.model.case import CellKey
from drperf.perf.model.findings import Finding


def conclude(context: TaskContext, order: BisectOrder) -> None:
    """Close the order, unless the day's budget cut it short and a later attempt can narrow a range further."""
    store, job = context.store, order.job
    own = store.rounds.of_work(order.key)
    if order.purpose == "recovery":
        findings = () if order.is_exact_revert else judge(job.comparison, [*job.rounds, *own]).findings
        _announce_recovery(context, order, findings)
        return
    assert order.result
    found = checked(order.result, job, [*store.rounds.about(job.of_ends().comparison), *own])
    trunk = context.trunk
    landed = [
        culprit
        for culprit in found.culprits
        if trunk and order.purpose != "pull" and is_ancestor(context, culprit.commit, trunk.commit)
    ]
    commits = dict.fromkeys(culprit.commit or "" for culprit in landed)
    pulls = {commit: landing_of(context, commit) for commit in commits}
    known = {blame.name: blame for blame in store.bisections.culprits(job.comparison.runner)}
    blames = [(culprit, _blame(context, order, culprit, pulls[culprit.commit or ""])) for culprit in landed]
    new = [(culprit, blame) for culprit, blame in blames if not (blame.name in known and known[blame.name].is_told)]
    replies = _notices(context, order, [culprit for culprit, blame in new if blame.is_told], pulls)
    if order.asker:
        waived = {blame.commit for _, blame in blames} - {blame.commit for _, blame in blames if not blame.waived}
        replies.append(_answer(context, order, found, pulls=pulls, waived=waived))
    with store.database.transaction():
        for _, blame in new:
            store.bisections.blame(blame)
        _send(context, replies)
        if found.is_cut_short and found.undecided and not order.asker:
            store.bisections.revise(order.model_copy(update={"result": None}))
        else:
            store.bisections.finish(order)


def give_up(context: TaskContext, order: BisectOrder, why: str) -> None:
    with context.store.database.transaction():
        _send(context, [_answer(context, order, Bisection(), failure=why)] if order.asker else [])
        context.store.bisections.finish(order)


def _blame(context: TaskContext, order: BisectOrder, culprit: Culprit, pull: Pull | None) -> Blame:
    comparison, cell = order.job.comparison, culprit.finding.cell
    waivers = context.store.waivers.of(pull.number).values() if pull else ()
    waived = is_waived(culprit.finding, comparison.every_case[CellKey.parse(cell).case], waivers)
    return Blame(
        **culprit.model_dump(include={"commit", "parent", "title", "case", "mode", "metric", "change", "interval"}),
        runner=comparison.runner,
        cell=cell,
        pull=pull.number if pull else None,
        hunks=culprit.hunks,
        good=comparison.trees[0].commit or "",
        bad=comparison.trees[-1].commit or "",
        waived=waived,
        is_told=order.purpose == "trunk" and not waived,
    )


def _notices(
    context: TaskContext, order: BisectOrder, culprits: Sequence[Culprit], pulls: dict[str, Pull | None]
) -> list[Reply]:
    """Return one comment for each PR that landed a culprit, and one for each culprit that has no PR."""
    places: dict[int | str, list[Culprit]] = defaultdict(list)
    for culprit in culprits:
        pull = pulls[commit := culprit.commit or ""]
        places[pull.number if pull else commit].append(culprit)
    replies = []
    for place, own in places.items():
        if not (order.asker and order.asker.number == place):  # the answer goes there anyway
            pull, guilty = pulls[commit := own[0].commit or ""], guilty_commits(own, order.job.comparison)
            body = _render(context, order, "culprit", guilty=guilty, pull=pull)
            replies.append(Reply(name=f"culprit-{commit}", number=pull.number if pull else 0, commit=commit, body=body))
    return replies


def _answer(context: TaskContext, order: BisectOrder, found: Bisection, **values: object) -> Reply:
    assert order.asker
    guilty = guilty_commits(found.culprits, order.job.comparison)
    body = _render(context, order, "bisected", **{"failure": None, **values}, found=found, guilty=guilty)
    return Reply(name=f"bisected-{order.name}", number=order.asker.number, body=body)


def _announce_recovery(context: TaskContext, order: BisectOrder, findings: Sequence[Finding]) -> None:
    """Mark the culprits whose regressions are gone. A commit's PR is told once none of them is left."""
    store, comparison = context.store, order.job.comparison
    old, new = comparison.trees[0], comparison.trees[-1]
    cleared = {(each.cell, each.metric) for each in findings if each.verdict in ("unchanged", "improved")}
    waiting = awaiting_recovery(store, comparison.runner)
    compared = {(blame.cell, blame.metric) for blame in waiting if blame.parent == old.commit}
    gone = [
        blame
        for blame in waiting
        if (blame.cell, blame.metric) in (compared if order.is_exact_revert else compared & cleared)
        and is_ancestor(context, old.commit, blame.parent)
        and is_ancestor(context, blame.commit, new.commit)
    ]
    remaining = {blame.commit for blame in waiting if blame not in gone}
    replies = [
        Reply(
            name=f"recovered-{commit}",
            number=pull or 0,
            commit=commit,
            body=_render(context, order, "recovered", blames=[each for each in gone if each.commit == commit]),
        )
        for commit, pull in {blame.commit: blame.pull for blame in gone}.items()
        if commit not in remaining
    ]
    with store.database.transaction():
        for blame in gone:
            store.bisections.blame(blame.model_copy(update={"recovered": new.commit}))
        _send(context, replies)
        store.bisections.finish(order)


def _render(context: TaskContext, order: BisectOrder, template: str, **values: object) -> str:
    url = context.repository.info.html_url
    return render_bisection(f"replies/{template}.md", order=order, url=url, bot=f"@{context.app}", **values)


def _send(context: TaskContext, replies: Sequence[Reply]) -> None:
    for reply in replies:
        context.store.outbox.add_reply(reply)
        context.store.tasks.add("commands", context.clock.now())
