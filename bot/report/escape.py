"""Keeps text from users and PR code as text, in GitHub's Markdown and in a terminal."""

import re

# Control characters, halves of surrogate pairs, and the marks that reverse the direction of what follows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\s)#(?=#*$)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, references, addresses and emoji after Markdown is parsed, so a backslash does not stop it.
_LINKED = re.compile(
    r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=\bgh-)(?=\d)|(?<=:)(?=//)|(?<=(?<![\w:]):)(?=[\w+-]+:)|(?<=\bwww)(?=\.)", re.I
)
# The Actions runner obeys a line of output that starts with `::`, or that has `##[` anywhere.
_WORKFLOW_COMMAND = re.compile(r"(^[^\S\n]*:(?=:)|##(?=\[))", re.MULTILINE)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def printable(text: object) -> str:
    """The text with its lines and tabs, and nothing that a terminal or a browser would act on."""
    return _UNPRINTABLE.sub("\ufffd", _COLOUR.sub("", str(text)).replace("\r\n", "\n"))


def for_terminal(text: object) -> str:
    """Whole lines for standard output or error, which may be a workflow's log."""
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
    """One line that reads as it was written, in a paragraph, a list or a table."""
    escaped = _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), one_line(text))
    return _LINKED.sub("&#8203;", _LIST_NUMBER.sub(r"\1\\\2", escaped))


def code(text: object) -> str:
    """A code span that can be copied, in a paragraph, a list or a table."""
    line = one_line(text)
    if not line:
        return ""
    if "|" in line:
        # Between backticks, a pipe needs a backslash in a table and must not have one elsewhere.
        return "<code>" + re.sub(r"[\\`*_\[\]<>&|~$:@#.]", lambda found: f"&#{ord(found[0])};", line) + "</code>"
    ticks, pad = "`" * (_longest_ticks(line) + 1), " " * ("`" in line)
    return f"{ticks}{pad}{line}{pad}{ticks}"


def fenced(text: object, language: str = "") -> str:
    """A block that nothing inside it can close. It must start on a line of its own."""
    body = printable(text).strip("\n")
    fence = "`" * max(3, _longest_ticks(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def url(address: object) -> str:
    """An address that cannot end the Markdown link that it stands in."""
    return re.sub(r"""[\s()<>\\|"'`]""", lambda found: f"%{ord(found[0]):02X}", one_line(address))


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
