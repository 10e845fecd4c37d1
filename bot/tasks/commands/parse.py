"""Finds the commands in a comment."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from drperf.bot.model.commands import Command, CommandError
from drperf.bot.tasks.commands.arguments import one_of, read_arguments, split_words
from drperf.bot.tasks.commands.table import COMMANDS

MAX_COMMANDS = 10
MAX_LINE = 2000
MAX_LINES = 1000
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", re.DOTALL)
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|$)")
_QUOTING_TAG = re.compile(r"<(/?)(?:pre|code|blockquote)\b", re.IGNORECASE)


def parse_comment(body: str, app: str) -> list[Command]:
    """Return a command for each line that starts by naming the bot, outside quotes and code. Raises `CommandError`."""
    address = re.compile(rf"\s*@(?:bot|{re.escape(app)})(?:\[bot\])?[:,]?(?:\s+|$)", re.IGNORECASE)
    # Anyone can comment, and long Markdown can take seconds to parse.
    written = re.split(r"\r\n?|\n", body)
    lines = [line[found.end() :] for line in _own_lines(written[:MAX_LINES]) if (found := address.match(line))]
    too_late = any(map(address.match, written[MAX_LINES:]))
    if too_late or len(lines) > MAX_COMMANDS or any(len(line) > MAX_LINE for line in lines):
        raise CommandError("too_long", commands=MAX_COMMANDS, characters=MAX_LINE, lines=MAX_LINES)
    return [_command(line) for line in lines]


def _own_lines(written: list[str]) -> Iterator[str]:
    """Yield the author's own lines: those of top-level paragraphs that begin in no code span or HTML quote."""
    depth = 0
    for token in MarkdownIt("commonmark").disable("inline").parse("\n".join(written)):
        is_top_level = token.type == "inline" and token.level == 1
        if is_top_level or token.type == "html_block":
            shown = _HIDDEN.sub(lambda hidden: re.sub(r"[^\n]", "\0", hidden[0]), token.content)
            for line, visible in zip(token.content.split("\n"), shown.split("\n"), strict=True):
                if is_top_level and not depth and not visible.startswith("\0"):
                    yield _HTML_COMMENT.sub("", line)
                for closing in _QUOTING_TAG.findall(visible):
                    depth = max(0, depth + (-1 if closing else 1))


def _command(line: str) -> Command:
    words = list(split_words(line))
    if not words or any(option in ("-h", "--help") for option, _ in words):
        return Command(verb="help")
    spec = COMMANDS[one_of(words[0][1].rstrip(".!") or words[0][1], COMMANDS, "command")]
    arguments = read_arguments(spec.verb, spec.options, words[1:])
    if extra := arguments.names[spec.max_names :]:
        raise CommandError("unexpected", verb=spec.verb, word=extra[0])
    return spec.read(arguments)
