"""Acts on a finished order: records the culprits, tells their authors, and answers the asker."""

from collections import defaultdict
from collections.abc import Sequence

from drperf.bot.model.bisections import BisectOrder, Blame
from drperf.bot.model.github import Pull
from drperf.bot.report.bisection import guilty_commits
from drperf.bot.store.outbox import Reply
from drperf.bot.tasks.bisect.landing import landed_waivers, landing_of
from drperf.bot.tasks.bisect.notices import render_notice, send
from drperf.bot.tasks.bisect.orders import is_ancestor
from drperf.bot.tasks.bisect.returned import checked
from drperf.bot.tasks.context import TaskContext
from drperf.perf.judge.waivers import is_waived
from drperf.perf.model.bisection import Bisection, Culprit
from drperf.perf.model.case import CellKey
from drperf.perf.value import digest


def conclude(context: TaskContext, order: BisectOrder) -> None:
    """Close the order, unless the day's budget cut it short and a later attempt can take it further."""
    store, job, trunk = context.store, order.job, context.trunk
    assert order.result
    found = checked(
        order.result, job, [*store.rounds.about(job.of_ends().comparison), *store.rounds.of_work(order.key)]
    )
    landed = [
        culprit
        for culprit in found.culprits
        if trunk and order.purpose != "pull" and is_ancestor(context, culprit.commit, trunk.commit)
    ]
    pulls = {commit: landing_of(context, commit) for commit in dict.fromkeys(each.commit or "" for each in landed)}
    told = {blame.name: blame for blame in store.bisections.culprits() if blame.is_told}
    blames = [(culprit, _blame(context, order, culprit, pulls[culprit.commit or ""])) for culprit in landed]
    new = [(culprit, blame) for culprit, blame in blames if _is_news(blame, told.get(blame.name))]
    untold = [culprit for culprit, blame in new if blame.is_told]
    replies = _notices(context, order, untold, pulls, {blame.commit for blame in told.values()})
    if order.asker:
        waived = {blame.commit for _, blame in blames} - {blame.commit for _, blame in blames if not blame.waived}
        replies.append(_answer(context, order, found, pulls=pulls, waived=waived))
    with store.database.transaction():
        for _, blame in new:
            store.bisections.blame(blame)
        send(context, replies)
        if order.purpose == "trunk":
            store.bisections.note_undecided(job.comparison.runner, order.name, found.undecided, context.clock.now())
        is_unfinished = found.undecided or any(not each.hunks for each in found.culprits)
        if found.is_cut_short and is_unfinished and not order.asker:
            store.bisections.revise(order.model_copy(update={"result": None}))
        else:
            store.bisections.finish(order)


def _is_news(blame: Blame, told: Blame | None) -> bool:
    return told is None or bool(blame.is_told and blame.hunks and not (told.hunks or told.recovered))


def give_up(context: TaskContext, order: BisectOrder, why: str) -> None:
    with context.store.database.transaction():
        send(context, [_answer(context, order, Bisection(), failure=why)] if order.asker else [])
        context.store.bisections.finish(order)


def _blame(context: TaskContext, order: BisectOrder, culprit: Culprit, pull: Pull | None) -> Blame:
    comparison, cell = order.job.comparison, culprit.finding.cell
    waivers = landed_waivers(context.store, pull.number) if pull else ()
    waived = is_waived(culprit.finding, comparison.every_case[CellKey.parse(cell).case], waivers)
    return Blame(
        **culprit.model_dump(include={"commit", "parent", "title", "case", "mode", "metric", "change", "interval"}),
        runner=comparison.runner,
        cell=cell,
        pull=pull.number if pull else None,
        hunks=culprit.hunks,
        signature=culprit.finding.signature,
        good=comparison.trees[0].commit or "",
        bad=comparison.trees[-1].commit or "",
        waived=waived,
        is_told=order.purpose == "trunk" and not waived,
    )


def _notices(
    context: TaskContext, order: BisectOrder, culprits: Sequence[Culprit], pulls: dict[str, Pull | None], told: set[str]
) -> list[Reply]:
    """Return one comment for each PR that landed a culprit, and one for each culprit that has no PR.

    What is found later of a commit that has been `told`, as on another runner class, is added to its comment.
    """
    places: dict[int | str, list[Culprit]] = defaultdict(list)
    for culprit in culprits:
        pull = pulls[commit := culprit.commit or ""]
        places[pull.number if pull else commit].append(culprit)
    replies = []
    for place, own in places.items():
        pull, guilty = pulls[commit := own[0].commit or ""], guilty_commits(own, order.job.comparison)
        if pull and order.asker and (order.asker.number, order.asker.login) == (place, pull.user.login):
            continue  # the answer tells them
        body = render_notice(context, order, "culprit", guilty=guilty, pull=pull, is_addition=commit in told)
        name, first = f"culprit-{commit}-{digest(body)}", f"culprit-{commit}" if commit in told else None
        about = {"number": pull.number if pull else 0, "commit": commit, "body": body, "adds_to": first}
        replies.append(Reply.model_validate({"name": name, **about}))
    return replies


def _answer(context: TaskContext, order: BisectOrder, found: Bisection, **values: object) -> Reply:
    assert order.asker
    guilty = guilty_commits(found.culprits, order.job.comparison)
    body = render_notice(context, order, "bisected", **{"failure": None, **values}, found=found, guilty=guilty)
    return Reply(name=f"bisected-{order.name}", number=order.asker.number, body=body)
