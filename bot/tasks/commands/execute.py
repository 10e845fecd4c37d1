"""Executes the stored commands in the order they were written, and answers each."""

import contextlib
import logging
from typing import Literal

from drperf.bot import telemetry
from drperf.bot.github.api import GitHubError
from drperf.bot.github.rate_limiter import RateLimited
from drperf.bot.intake.comments import head_since, receive_missed
from drperf.bot.model.commands import Command, CommandError, Message
from drperf.bot.model.github import Pull
from drperf.bot.model.stack import Trunk
from drperf.bot.stacks.changes import is_judged
from drperf.bot.store import DatabaseError
from drperf.bot.store.outbox import Reply
from drperf.bot.store.repositories import LeaseLost
from drperf.bot.tasks.commands.context import CommandContext
from drperf.bot.tasks.commands.parse import CommandLine, command_lines, parse_comment
from drperf.bot.tasks.commands.table import COMMANDS
from drperf.bot.tasks.context import TaskContext
from drperf.bot.tasks.enqueue import enqueue_reply
from drperf.bot.tasks.flush_outbox import flush_replies
from drperf.perf.value import digest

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


def _is_judged(context: TaskContext, trunk: Trunk, pull: Pull) -> bool:
    return trunk.has_config or (pull.open and is_judged(context.mirror, trunk, context.resolver.up_to(pull)))


def _is_overdue(context: TaskContext, message: Message) -> bool:
    return context.clock.now() - message.written_at >= _GIVE_UP_AFTER


def _handle_message(context: TaskContext, message: Message) -> None:
    """Execute or refuse a message's commands. Ignore it only if it has none, or its writer was told of the limit."""
    answered = context.store.commands.answered(message.login, context.clock.now() - 3600)
    left = _UNTRUSTED_ANSWERS_PER_HOUR - answered
    is_limited = left <= 1 and not context.repository.may_write(message.login)
    if is_limited and left <= 0:
        _finish(context, message, "ignored")
        return
    # Where Dr. Perf was never set up, a plain `@bot` is meant for some other bot.
    is_for_us = context.trunk is not None or f"@{context.app}".lower() in message.body.lower()
    try:
        if is_for_us and (lines := _new_lines(context, message)):
            _handle_lines(context, message, lines, is_last_answer=is_limited)
        else:
            _finish(context, message, "ignored")
    except CommandError as error:
        _refuse(context, message, error, is_last_answer=is_limited)


def _new_lines(context: TaskContext, message: Message) -> list[CommandLine]:
    """Return the lines that need an answer: for an edit, those that the comment did not have when it was read."""
    lines = command_lines(message.body, context.app)
    if message.place == "description":
        # A template may tell of the commands in its prose.
        return [line for line in lines if not line.doubt]
    if message.place == "edit" and message.source:
        with contextlib.suppress(CommandError):
            before = command_lines(context.store.commands.body(message.source), context.app)
            return [line for line in lines if line not in before]
    return lines


def _handle_lines(context: TaskContext, message: Message, lines: list[CommandLine], *, is_last_answer: bool) -> None:
    if message.place != "comment":
        # Named by the commands, so that a later edit of the prose around them is not answered again.
        name = f"{message.source}-{digest([line.text for line in lines])}"
        error = CommandError("misplaced", place=message.place, login=message.login, line=lines[0].text)
        _refuse(context, message, error, name=name, is_last_answer=is_last_answer)
        return
    doubted = next((CommandError(line.doubt, line=line.text) for line in lines if line.doubt), None)
    if doubted and all(line.doubt for line in lines):
        raise doubted
    commands = _execute_all(context, message, lines, is_last_answer=is_last_answer)
    reaction = next(filter(None, (COMMANDS[command.verb].reaction for command in commands)), "+1")
    with context.store.database.transaction():
        _finish(context, message, "obeyed", reaction)
        if doubted:
            enqueue_reply(context, message.name, message.number, "refusal", why=doubted.reply, **doubted.values)


def _execute_all(
    context: TaskContext, message: Message, lines: list[CommandLine], *, is_last_answer: bool
) -> list[Command]:
    """Execute the commands in order and return them. A `CommandError` stops them, and is told how many had run."""
    done = message.done
    try:
        trunk = context.trunk
        pull = context.resolver.pull(message.number) if trunk else None
        if trunk is None or (pull and not _is_judged(context, trunk, pull)):
            raise CommandError("no_config", branch=context.repository.info.default_branch)
        if pull is None:
            raise CommandError("no_pull")
        commands = parse_comment(message.body, context.app)
        needs_access = any(not COMMANDS[command.verb].is_public for command in commands[done:])
        if needs_access and not context.repository.may_write(message.login):
            raise CommandError("no_access", login=message.login)
        for command in commands[done:]:
            _execute(CommandContext(context, trunk, message, done, pull, is_last_answer), command)
            done += 1
    except CommandError as error:
        error.values.update(commands_run=done, commands_given=len(lines))
        raise
    return commands


def _refuse(
    context: TaskContext, message: Message, error: CommandError, *, name: str = "", is_last_answer: bool = False
) -> None:
    values = {"why": error.reply, "is_last_answer": is_last_answer, **error.values}
    with context.store.database.transaction():
        _finish(context, message, "refused", "confused")
        enqueue_reply(context, name or message.name, message.number, "refusal", **values)


def _finish(context: TaskContext, message: Message, result: Result, reaction: str | None = None) -> None:
    """Store a message's result and queue its reaction in one transaction, so that it is answered once."""
    with context.store.database.transaction():
        context.store.commands.finish(message, result)
        if reaction and message.comment:
            name, outbox = f"{message.name}-reaction", context.store.outbox
            outbox.add_reply(Reply(name=name, number=message.number, comment=message.comment, reaction=reaction))
    telemetry.COMMANDS.labels(result).inc()
    log.info("a command was %s", result, extra={"pr": message.number, "by": message.login, "id": message.name})


def _execute(call: CommandContext, command: Command) -> None:
    spec, context, pull = COMMANDS[command.verb], call.context, call.pull
    if not (spec.is_public or spec.on_closed or _is_open(call)):
        raise CommandError("closed")
    head = "same" if spec.on_any_commit else head_since(call.message, pull, context.store, context.repository)
    if head == "moved":
        raise CommandError("moved", verb=command.verb, head=pull.head.sha)
    if head == "unknown":
        had_another = any(known.commit != pull.head.sha for known in context.store.heads.of(pull.number))
        raise CommandError("head_unknown", verb=command.verb, head=pull.head.sha, had_another=had_another)
    spec.execute(call, command)


def _is_open(call: CommandContext) -> bool:
    if call.pull.open and call.entry.problem:
        # Landing deletes a PR's branches, and may have come since the PR was read.
        again = call.context.repository.pull(call.number)
        return again is not None and again.open
    return call.pull.open
