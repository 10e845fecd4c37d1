"""Carries out the stored commands in the order they were written, and answers each."""

import logging
from typing import Literal

from drperf.bot import telemetry
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.intake.comments import is_meant_for, receive_missed
from drperf.bot.model.commands import Benchmark, Command, CommandError, Message, Plain, Waive
from drperf.bot.model.github import Pull
from drperf.bot.model.stack import Trunk
from drperf.bot.model.writes import WritePriority
from drperf.bot.store import DatabaseError
from drperf.bot.store.commands import Reply
from drperf.bot.store.repositories import LeaseLost
from drperf.bot.tasks.commands.benchmark import benchmark, cancel
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.commands.merge import merge
from drperf.bot.tasks.commands.parse import parse_comment
from drperf.bot.tasks.commands.waive import unwaive, waive
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import enqueue_reply
from drperf.bot.tasks.find_stacks import find_stacks

log = logging.getLogger(__name__)

# Anyone can comment, and every answer spends some of the installation's writes.
_ANSWERS_TO_STRANGERS = 5
_PATIENCE = 3600
_HELP = Plain(verb="help")

Result = Literal["obeyed", "refused", "ignored"]


def execute_commands(context: TaskContext) -> None:
    """A command or reply that fails is tried again later. It holds up those after it on its own PR, and no others."""
    troubles: dict[int, Exception] = {}
    for message in _waiting(context):
        if message.number in troubles:
            continue
        try:
            _consider(context, message)
        except LeaseLost:
            raise
        except Exception as error:
            if isinstance(error, RateLimited | DatabaseError) or not _is_overdue(context, message):
                troubles[message.number] = error
                continue
            log.exception("giving up on a command", extra={"pr": message.number, "id": message.name})
            _refuse(context, message, CommandError("failed"))
    unanswered: dict[int, Exception] = {}
    for unsent in context.store.replies.unsent():
        if unsent.number not in unanswered:
            try:
                _send(context, unsent)
            except GitHubError as error:
                unanswered[unsent.number] = error
    for trouble in (*troubles.values(), *unanswered.values()):
        raise trouble


def _waiting(context: TaskContext) -> list[Message]:
    waiting = context.store.commands.waiting()
    if newest := max((message.comment or 0 for message in waiting), default=0):
        try:
            receive_missed(context.store, context.repository, context.app, newest, context.clock.now())
        except GitHubError:
            if not _is_overdue(context, waiting[0]):
                raise
        return context.store.commands.waiting()
    return waiting


def _is_overdue(context: TaskContext, message: Message) -> bool:
    return context.clock.now() - message.written_at >= _PATIENCE


def _consider(context: TaskContext, message: Message) -> None:
    trunk = context.trunk
    pull = context.resolver.pull(message.number) if trunk else None
    if trunk is None or pull is None or _is_rate_limited(context, message):
        _finish(context, message, "ignored")
        return
    try:
        commands = parse_comment(message.body, context.app)
        left = list(enumerate(commands))[message.done :]
        if any(command != _HELP for _, command in left) and not context.repository.may_write(message.login):
            raise CommandError("no_access", login=message.login)
        for index, command in left:
            _execute(context, trunk, message, pull, index, command)
    except CommandError as mistake:
        _refuse(context, message, mistake)
        return
    if commands:
        _finish(context, message, "obeyed", "rocket" if Plain(verb="merge") in commands else "+1")
    else:
        _finish(context, message, "ignored")


def _refuse(context: TaskContext, message: Message, mistake: CommandError) -> None:
    with context.store.database.transaction():
        _finish(context, message, "refused", "confused")
        enqueue_reply(context, message.name, message.number, "refusal", why=mistake.reply, **mistake.values)


def _finish(context: TaskContext, message: Message, result: Result, reaction: str | None = None) -> None:
    """The answer is stored together with the result, so that no message gets two."""
    with context.store.database.transaction():
        context.store.commands.finish(message, result)
        if reaction and message.comment:
            name = f"{message.name}-reaction"
            context.store.replies.add(
                Reply(name=name, number=message.number, comment=message.comment, reaction=reaction)
            )
    telemetry.COMMANDS.labels(result).inc()
    log.info("a command was %s", result, extra={"pr": message.number, "by": message.login, "id": message.name})


def _is_rate_limited(context: TaskContext, message: Message) -> bool:
    answered = context.store.commands.answered(message.login, context.clock.now() - 3600)
    return answered >= _ANSWERS_TO_STRANGERS and not context.trusts(message.login)


def _execute(context: TaskContext, trunk: Trunk, message: Message, pull: Pull, index: int, command: Command) -> None:
    if command == _HELP:
        enqueue_reply(context, f"{message.name}-{index}", pull.number, "help", config=trunk.config)
        return
    if not pull.open:
        raise CommandError("closed")
    stacks, _ = find_stacks(context, trunk.branch, [pull.number])
    entry = context.resolver.entry(pull)
    # Landing deletes a PR's branches, and may have come since the PR was read.
    if entry.problem and not ((now := context.repository.pull(pull.number)) and now.open):
        raise CommandError("closed")
    call = CommandContext(context, trunk, message, index, entry, next(stack for stack in stacks if entry in stack))
    # Stopping work and withdrawing a waiver are safe on any commit.
    if command.verb not in ("cancel", "unwaive") and not is_meant_for(message, pull, context.store, context.repository):
        raise CommandError("moved", verb=command.verb, head=pull.head.sha)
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


def _send(context: TaskContext, unsent: Reply) -> None:
    """A hidden mark shows whether an earlier try got through. GitHub itself ignores a second equal reaction."""
    repository, mark = context.repository, f"<!-- drperf-reply {unsent.name} -->"
    try:
        if unsent.comment and unsent.reaction:
            repository.react(unsent.comment, unsent.reaction)
        elif not any(
            c.user.login == f"{context.app}[bot]" and c.body.startswith(mark)
            for c in repository.comments(unsent.number)
        ):
            repository.add_comment(unsent.number, f"{mark}\n{unsent.body}", WritePriority.COMMAND)
    except GitHubError as error:
        if not error.refused:
            raise
        log.warning("GitHub refused a reply", extra={"pr": unsent.number, "error": str(error)})
    context.store.replies.sent(unsent)
