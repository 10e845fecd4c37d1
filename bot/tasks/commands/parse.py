"""Finds the commands in a comment."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from drperf.bot.model.commands import Command, CommandError
from drperf.bot.tasks.commands.arguments import one_of, read_arguments, split_words
from drperf.bot.tasks.commands.mail import find_mail_quote
from drperf.bot.tasks.commands.table import COMMANDS

MAX_COMMANDS = 10
MAX_LINE = 2000
MAX_LINES = 1000
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", re.DOTALL)
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|$)")
_QUOTING_TAG = re.compile(r"<(/?)(?:pre|code|blockquote)\b", re.IGNORECASE)

Doubt = Literal["under_quote", "under_mail", "not_at_start"]
"""Why a line that looks like a command is not run. Each has its wording in templates/replies/refusal.md."""


@dataclass(frozen=True)
class CommandLine:
    """What follows the bot's name on one line. With a `doubt`, it is answered and not run."""

    text: str
    doubt: Doubt | None = None


def parse_comment(body: str, app: str) -> list[Command]:
    """Return a command for each of the author's own lines that starts by naming the bot. Raises `CommandError`."""
    return [_command(line.text) for line in command_lines(body, app) if not line.doubt]


def command_lines(body: str, app: str) -> list[CommandLine]:
    """Return the lines that address the bot, except those that are surely quotes or code. Raises `CommandError`."""
    name = rf"@(?:bot|{re.escape(app)})(?:\[bot\])?"
    address = re.compile(rf"[\s\u200b\ufeff]*{name}[:,]?(?:\s+|$)", re.IGNORECASE)
    mention = re.compile(rf"(?<![^\W_]){name}[*_:,]*\s+(?=(?:{'|'.join(COMMANDS)})(?![^\W_]))", re.IGNORECASE)
    # The parser drops a paragraph's first line if it holds only a no-break space, which would shift line numbers.
    written = [line if line.strip() else "" for line in re.split(r"\r\n?|\n", body)]
    # Anyone can comment, and long Markdown can take seconds to parse.
    tokens = MarkdownIt("commonmark").disable("inline").parse("\n".join(written[:MAX_LINES]))
    fenced = {index for token in tokens if token.type == "fence" and token.map for index in range(*token.map)}
    mail = find_mail_quote(written, fenced, MAX_LINES)
    lines = []
    for index, visible, in_quote in _prose(tokens):
        line = written[index]
        if index in mail.certain or (in_quote and ">" in line.partition("@")[0]):
            continue
        if (found := address.match(line)) and address.match(visible):
            doubt: Doubt | None = "under_mail" if index >= mail.start else "under_quote" if in_quote else None
            lines.append(CommandLine(_HTML_COMMENT.sub("", line[found.end() :]).strip(), doubt))
        elif (found := mention.search(visible)) and not visible.rstrip().endswith("?"):
            lines.append(CommandLine(visible[found.end() :].replace("\0", "").strip(), "not_at_start"))
    too_late = any(address.match(written[i]) for i in range(MAX_LINES, len(written)) if i not in mail.certain)
    own = [line for line in lines if not line.doubt]
    if too_late or len(own) > MAX_COMMANDS or any(len(line.text) > MAX_LINE for line in own):
        raise CommandError("too_long", commands=MAX_COMMANDS, characters=MAX_LINE, lines=MAX_LINES)
    return lines


def _prose(tokens: Sequence[Token]) -> Iterator[tuple[int, str, bool]]:
    """Yield (line number, text with code spans blanked, whether in a quote) for lines outside code and HTML quotes."""
    depth = quotes = 0
    for token in tokens:
        quotes += token.nesting if token.tag == "blockquote" else 0
        if token.type in ("inline", "html_block") and token.map:
            shown = _HIDDEN.sub(lambda hidden: re.sub(r"[^\n]", "\0", hidden[0]), token.content)
            for index, visible in enumerate(shown.removesuffix("\n").split("\n"), token.map[0]):
                if not depth and not _QUOTING_TAG.search(visible.partition("@")[0]):
                    yield index, visible, quotes > 0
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
