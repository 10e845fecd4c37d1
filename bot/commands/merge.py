"""`merge`: checks a stack, dispatches the workflow that lands it, and reports how that ended."""

from drperf.bot.commands.call import Call
from drperf.bot.commands.grammar import Mistake
from drperf.bot.desk import Desk
from drperf.bot.github.actions import Actions
from drperf.bot.github.allowance import Urgency
from drperf.bot.github.api import GitHubError
from drperf.bot.merging.gate import gate_stack
from drperf.bot.merging.obstacles import merge_obstacles, stranded
from drperf.bot.publish import CHECK_NAME
from drperf.bot.reconcile.post import send_checks_now
from drperf.bot.reconcile.pulls import reconcile_stack
from drperf.bot.reconcile.tell import reply
from drperf.bot.store.commands import Merge

_POLL = 20
# A dispatched run shows up within seconds. Only after this long is a dispatch with no reply taken to be lost.
_APPEARS_WITHIN = 120
_STARTS_WITHIN = 900
_GIVE_UP_AFTER = 3600
_CLOCK_SKEW = 300


def merge(call: Call) -> None:
    desk, config = call.desk, call.trunk.config
    records, name = desk.records, f"{call.name}-merge"
    if not config.merge.enabled:
        raise Mistake("merge_off")
    stack = desk.survey.up_to(call.position.pull)
    numbers = tuple(position.number for position in stack)
    if not all(position.is_ghstack for position in stack):
        raise Mistake("not_ghstack")
    for other, _ in records.merges.open():
        if set(other.pulls) & set(numbers):
            raise Mistake("merging", number=other.number)
    # The gate reads the checks, so a waiver from a moment ago must reach them first.
    records.inbox.add("pull", desk.clock.now(), call.number)
    reconcile_stack(desk, call.trunk, call.stack)
    send_checks_now(desk, numbers)
    gate = gate_stack(desk.repository, config.app, call.trunk.policy, stack)
    obstacles = [(row.pr, f"{CHECK_NAME}: {row.reason}") for row in gate.pulls if row.state != "pass"]
    obstacles += [(p.number, text) for p in stack for text in merge_obstacles(desk.repository, config.merge, p.pull)]
    obstacles += stranded(desk.repository, [position.pull for position in stack])
    if obstacles:
        raise Mistake("cannot_merge", obstacles=sorted(obstacles, key=lambda obstacle: numbers.index(obstacle[0])))
    accepted = Merge(
        name=name,
        number=call.number,
        login=call.login,
        pulls=numbers,
        commits=tuple(position.orig or "" for position in stack),
        workflow=config.merge.workflow,
        ref=call.trunk.branch,
        asked_at=desk.clock.now(),
    )
    with call.taking_effect():
        records.merges.add(accepted)
        records.inbox.add("merges", desk.clock.now())
        for number in numbers:
            reply(desk, name, number, "merge_started", merge=accepted, lower=number != call.number)


def follow_merges(desk: Desk) -> float | None:
    """Gives the time of the next look, while any merge is open."""
    for one, dispatched_at in desk.records.merges.open():
        try:
            _follow(desk, one, dispatched_at)
        except GitHubError as error:
            if not error.refused:
                raise
            _fail(desk, one, error=str(error))
    return desk.clock.now() + _POLL if desk.records.merges.open() else None


def _follow(desk: Desk, one: Merge, dispatched_at: float | None) -> None:
    merges, now = desk.records.merges, desk.clock.now()
    since = one.asked_at - _CLOCK_SKEW
    run = (
        next(iter(Actions(desk.repository).runs(one.workflow, one.name, since, one.ref)), None)
        if dispatched_at
        else None
    )
    if run and run.status == "completed":
        merges.finish(one, "landed") if run.conclusion == "success" else _fail(desk, one, url=run.html_url)
    elif run or (dispatched_at and now - dispatched_at <= (_STARTS_WITHIN if one.dispatched else _APPEARS_WITHIN)):
        return
    elif now - one.asked_at > _GIVE_UP_AFTER:
        _fail(desk, one, error=f"No run of {one.workflow} with the merge's id in its name appeared.")
    elif not one.dispatched:
        merges.intend(one, now)
        inputs = {"pr": str(one.number), "commits": " ".join(one.commits), "id": one.name}
        desk.repository.dispatch(one.workflow, one.ref, inputs, Urgency.COMMAND)
        merges.intend(one.model_copy(update={"dispatched": True}), now)


def _fail(desk: Desk, one: Merge, url: str | None = None, error: str | None = None) -> None:
    with desk.records.database.transaction():
        desk.records.merges.finish(one, "failed")
        reply(desk, f"{one.name}-failed", one.number, "merge_failed", merge=one, url=url, error=error)
