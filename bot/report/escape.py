"""Escapes untrusted text for GitHub Markdown and for terminals."""

import re

# Control characters, lone surrogates and bidirectional overrides.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\s)#(?=#*$)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub links mentions, references, URLs and emoji after parsing Markdown, so a backslash cannot escape them.
_LINKED = re.compile(
    r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=\bgh-)(?=\d)|(?<=:)(?=//)|(?<=(?<![\w:]):)(?=[\w+-]+:)|(?<=\bwww)(?=\.)", re.I
)
# The Actions runner treats a line as a workflow command if it starts with `::` or contains `##[`.
_WORKFLOW_COMMAND = re.compile(r"(^[^\S\n]*:(?=:)|##(?=\[))", re.MULTILINE)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def printable(text: object) -> str:
    """Strip colour codes and replace control characters, keeping newlines and tabs."""
    return _UNPRINTABLE.sub("\ufffd", _COLOUR.sub("", str(text)).replace("\r\n", "\n"))


def for_terminal(text: object) -> str:
    """Make text safe for stdout or stderr, where GitHub Actions would interpret workflow commands."""
    return _WORKFLOW_COMMAND.sub(r"\1 ", printable(text))


def one_line(text: object) -> str:
    whole = str(text)
    if whole.isprintable():
        return whole.strip()
    lines = map(str.strip, whole.replace("\r", "\n").split("\n"))
    return printable(" ".join(filter(None, lines))).replace("\t", " ").strip()


def clip(text: object, characters: int) -> str:
    whole = str(text)
    return whole if len(whole) <= characters else whole[: characters - 1] + "…"


def md(text: object) -> str:
    """Escape text as one literal line of Markdown, safe in a paragraph, list or table."""
    escaped = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), one_line(text))
    return _LINKED.sub("&#8203;", _LIST_NUMBER.sub(r"\1\\\2", escaped))


def code(text: object) -> str:
    """Return an inline code span, safe in a paragraph, list or table."""
    line = one_line(text)
    if not line:
        return ""
    if "|" in line:
        # Between backticks, a pipe needs a backslash in a table and must not have one elsewhere.
        return "<code>" + re.sub(r"[\\`*_\[\]<>&|~$:@#.]", lambda found: f"&#{ord(found[0])};", line) + "</code>"
    ticks, pad = "`" * (_longest_ticks(line) + 1), " " * ("`" in line)
    return f"{ticks}{pad}{line}{pad}{ticks}"


def fenced(text: object, language: str = "") -> str:
    """Return a fenced code block that its content cannot close. It must start on its own line."""
    body = printable(text).strip("\n")
    fence = "`" * max(3, _longest_ticks(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def url(address: object) -> str:
    """Percent-encode the characters that could end a Markdown link."""
    return re.sub(r"""[\s()<>\\|"'`]""", lambda found: f"%{ord(found[0]):02X}", one_line(address))


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
