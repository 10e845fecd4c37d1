"""Carries out the stored commands in the order they were written, and answers each."""

import logging
from typing import Literal

from drperf.bot import metrics
from drperf.bot.commands.benchmark import benchmark, cancel
from drperf.bot.commands.call import Call
from drperf.bot.commands.grammar import Benchmark, Command, Mistake, Plain, Waive
from drperf.bot.commands.merge import merge
from drperf.bot.commands.parse import parse_comment
from drperf.bot.commands.receive import is_meant_for, receive_missed
from drperf.bot.commands.waive import unwaive, waive
from drperf.bot.desk import Desk
from drperf.bot.github.allowance import Deferred, Urgency
from drperf.bot.github.api import GitHubError
from drperf.bot.github.values import Pull
from drperf.bot.reconcile.stacks import gather
from drperf.bot.reconcile.tell import reply
from drperf.bot.stacks.trunk import Trunk
from drperf.bot.store import DatabaseError
from drperf.bot.store.commands import Message, Reply
from drperf.bot.store.repositories import LeaseLost

log = logging.getLogger(__name__)

# Anyone can comment, and every answer spends some of the installation's writes.
_ANSWERS_TO_STRANGERS = 5
_PATIENCE = 3600
_HELP = Plain(verb="help")

Result = Literal["obeyed", "refused", "ignored"]


def obey_commands(desk: Desk) -> None:
    """A command or reply that fails is tried again later. It holds up those after it on its own PR, and no others."""
    troubles: dict[int, Exception] = {}
    for message in _waiting(desk):
        if message.number in troubles:
            continue
        try:
            _consider(desk, message)
        except LeaseLost:
            raise
        except Exception as error:
            if isinstance(error, Deferred | DatabaseError) or not _is_overdue(desk, message):
                troubles[message.number] = error
                continue
            log.exception("giving up on a command", extra={"pr": message.number, "id": message.name})
            _refuse(desk, message, Mistake("failed"))
    unanswered: dict[int, Exception] = {}
    for unsent in desk.records.replies.unsent():
        if unsent.number not in unanswered:
            try:
                _send(desk, unsent)
            except GitHubError as error:
                unanswered[unsent.number] = error
    for trouble in (*troubles.values(), *unanswered.values()):
        raise trouble


def _waiting(desk: Desk) -> list[Message]:
    waiting = desk.records.commands.waiting()
    if newest := max((message.comment or 0 for message in waiting), default=0):
        try:
            receive_missed(desk.records, desk.repository, desk.app, newest, desk.clock.now())
        except GitHubError:
            if not _is_overdue(desk, waiting[0]):
                raise
        return desk.records.commands.waiting()
    return waiting


def _is_overdue(desk: Desk, message: Message) -> bool:
    return desk.clock.now() - message.written_at >= _PATIENCE


def _consider(desk: Desk, message: Message) -> None:
    trunk = desk.trunk
    pull = desk.survey.pull(message.number) if trunk else None
    if trunk is None or pull is None or _is_pestering(desk, message):
        _finish(desk, message, "ignored")
        return
    try:
        commands = parse_comment(message.body, desk.app)
        left = list(enumerate(commands))[message.done :]
        if any(command != _HELP for _, command in left) and not desk.repository.may_write(message.login):
            raise Mistake("no_access", login=message.login)
        for index, command in left:
            _obey(desk, trunk, message, pull, index, command)
    except Mistake as mistake:
        _refuse(desk, message, mistake)
        return
    if commands:
        _finish(desk, message, "obeyed", "rocket" if Plain(verb="merge") in commands else "+1")
    else:
        _finish(desk, message, "ignored")


def _refuse(desk: Desk, message: Message, mistake: Mistake) -> None:
    with desk.records.database.transaction():
        _finish(desk, message, "refused", "confused")
        reply(desk, message.name, message.number, "refusal", why=mistake.reply, **mistake.values)


def _finish(desk: Desk, message: Message, result: Result, reaction: str | None = None) -> None:
    """The answer is stored together with the result, so that no message gets two."""
    with desk.records.database.transaction():
        desk.records.commands.finish(message, result)
        if reaction and message.comment:
            name = f"{message.name}-reaction"
            desk.records.replies.add(
                Reply(name=name, number=message.number, comment=message.comment, reaction=reaction)
            )
    metrics.COMMANDS.labels(result).inc()
    log.info("a command was %s", result, extra={"pr": message.number, "by": message.login, "id": message.name})


def _is_pestering(desk: Desk, message: Message) -> bool:
    answered = desk.records.commands.answered(message.login, desk.clock.now() - 3600)
    return answered >= _ANSWERS_TO_STRANGERS and not desk.trusts(message.login)


def _obey(desk: Desk, trunk: Trunk, message: Message, pull: Pull, index: int, command: Command) -> None:
    if command == _HELP:
        reply(desk, f"{message.name}-{index}", pull.number, "help", config=trunk.config)
        return
    if not pull.open:
        raise Mistake("closed")
    stacks, _ = gather(desk, trunk.branch, [pull.number])
    position = desk.survey.position(pull)
    # Landing deletes a PR's branches, and may have come since the PR was read.
    if position.problem and not ((now := desk.repository.pull(pull.number)) and now.open):
        raise Mistake("closed")
    call = Call(desk, trunk, message, index, position, next(stack for stack in stacks if position in stack))
    # Stopping work and withdrawing a waiver are safe on any commit.
    if command.verb not in ("cancel", "unwaive") and not is_meant_for(message, pull, desk.records, desk.repository):
        raise Mistake("moved", verb=command.verb, head=pull.head.sha)
    match command:
        case Benchmark():
            benchmark(call, command)
        case Waive(verb="waive"):
            waive(call, command)
        case Waive():
            unwaive(call, command)
        case Plain(verb="cancel"):
            cancel(call)
        case Plain():
            merge(call)


def _send(desk: Desk, unsent: Reply) -> None:
    """A hidden mark shows whether an earlier try got through. GitHub itself ignores a second equal reaction."""
    repository, mark = desk.repository, f"<!-- drperf-reply {unsent.name} -->"
    try:
        if unsent.comment and unsent.reaction:
            repository.react(unsent.comment, unsent.reaction)
        elif not any(
            c.user.login == f"{desk.app}[bot]" and c.body.startswith(mark) for c in repository.comments(unsent.number)
        ):
            repository.add_comment(unsent.number, f"{mark}\n{unsent.body}", Urgency.COMMAND)
    except GitHubError as error:
        if not error.refused:
            raise
        log.warning("GitHub refused a reply", extra={"pr": unsent.number, "error": str(error)})
    desk.records.replies.sent(unsent)
