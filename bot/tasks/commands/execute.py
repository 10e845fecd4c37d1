"""Executes the stored commands in the order they were written, and answers each."""

import logging
from typing import Literal

from drperf.bot import telemetry
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.intake.comments import is_meant_for, receive_missed
from drperf.bot.model.commands import Command, CommandError, Message
from drperf.bot.store import DatabaseError
from drperf.bot.store.outbox import Reply
from drperf.bot.store.repositories import LeaseLost
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.commands.parse import parse_comment
from drperf.bot.tasks.commands.table import COMMANDS
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import enqueue_reply
from drperf.bot.tasks.flush_outbox import flush_replies

log = logging.getLogger(__name__)

# Anyone can comment, and every answer spends some of the installation's writes.
_UNTRUSTED_ANSWERS_PER_HOUR = 5
_GIVE_UP_AFTER = 3600

Result = Literal["obeyed", "refused", "ignored"]
"""Stored in the database and shown in `/metrics`. "obeyed" means executed."""


def execute_commands(context: TaskContext) -> None:
    """Execute the waiting commands and send replies. A failure is retried, and blocks only its own PR's commands."""
    errors: dict[int, Exception] = {}
    for message in _waiting(context):
        if message.number in errors:
            continue
        try:
            _handle_message(context, message)
        except LeaseLost:
            raise
        except Exception as error:
            if isinstance(error, RateLimited | DatabaseError) or not _is_overdue(context, message):
                errors[message.number] = error
                continue
            log.exception("giving up on a command", extra={"pr": message.number, "id": message.name})
            _refuse(context, message, CommandError("failed"))
    flush_replies(context)
    if errors:
        raise next(iter(errors.values()))


def _waiting(context: TaskContext) -> list[Message]:
    """Return the waiting messages, after fetching any earlier ones whose webhooks were missed."""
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
    return context.clock.now() - message.written_at >= _GIVE_UP_AFTER


def _handle_message(context: TaskContext, message: Message) -> None:
    trunk = context.trunk
    pull = context.resolver.pull(message.number) if trunk else None
    if trunk is None or pull is None or _is_rate_limited(context, message):
        _finish(context, message, "ignored")
        return
    try:
        commands = parse_comment(message.body, context.app)
        left = list(enumerate(commands))[message.done :]
        needs_access = any(not COMMANDS[command.verb].is_public for _, command in left)
        if needs_access and not context.repository.may_write(message.login):
            raise CommandError("no_access", login=message.login)
        for index, command in left:
            _execute(CommandContext(context, trunk, message, index, pull), command)
    except CommandError as error:
        _refuse(context, message, error)
        return
    if commands:
        reactions = (COMMANDS[command.verb].reaction for command in commands)
        _finish(context, message, "obeyed", next(filter(None, reactions), "+1"))
    else:
        _finish(context, message, "ignored")


def _refuse(context: TaskContext, message: Message, error: CommandError) -> None:
    with context.store.database.transaction():
        _finish(context, message, "refused", "confused")
        enqueue_reply(context, message.name, message.number, "refusal", why=error.reply, **error.values)


def _finish(context: TaskContext, message: Message, result: Result, reaction: str | None = None) -> None:
    """Store a message's result and queue its reaction in one transaction, so that it is answered once."""
    with context.store.database.transaction():
        context.store.commands.finish(message, result)
        if reaction and message.comment:
            name, outbox = f"{message.name}-reaction", context.store.outbox
            outbox.add_reply(Reply(name=name, number=message.number, comment=message.comment, reaction=reaction))
    telemetry.COMMANDS.labels(result).inc()
    log.info("a command was %s", result, extra={"pr": message.number, "by": message.login, "id": message.name})


def _is_rate_limited(context: TaskContext, message: Message) -> bool:
    answered = context.store.commands.answered(message.login, context.clock.now() - 3600)
    return answered >= _UNTRUSTED_ANSWERS_PER_HOUR and not context.trusts(message.login)


def _execute(call: CommandContext, command: Command) -> None:
    spec, context, pull = COMMANDS[command.verb], call.context, call.pull
    if not spec.is_public and not _is_open(call):
        raise CommandError("closed")
    if not spec.on_any_commit and not is_meant_for(call.message, pull, context.store, context.repository):
        raise CommandError("moved", verb=command.verb, head=pull.head.sha)
    spec.execute(call, command)


def _is_open(call: CommandContext) -> bool:
    if call.pull.open and call.entry.problem:
        # Landing deletes a PR's branches, and may have come since the PR was read.
        again = call.context.repository.pull(call.number)
        return again is not None and again.open
    return call.pull.open
