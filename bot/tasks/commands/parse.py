"""Finds the commands in a comment. It reads what people type, on phones too."""

import re
from collections.abc import Collection, Iterator
from typing import Any, get_args

from markdown_it import MarkdownIt
from pydantic import ValidationError

from drperf.bot.model.commands import Benchmark, Command, CommandError, Plain, Waive
from drperf.perf import spelling
from drperf.perf.config.schema import CaseSettings
from drperf.perf.model.case import Metric, Mode

MAX_COMMANDS = 10
MAX_LINE = 2000
MAX_LINES = 1000
_SWITCHES = {"--training", "--stack", "--all"}
_OPTIONS = {
    "benchmark": ("--suite", "--only", "-k", "--modes", "--backend", "--training", "--runner", "--against", "--stack"),
    "waive": ("--mode", "--metric", "--all", "--reason"),
    "unwaive": ("--mode", "--metric", "--all"),
    "cancel": (),
    "merge": (),
    "help": (),
}
_TYPOGRAPHY = str.maketrans(dict.fromkeys("“”„«»", '"') | dict.fromkeys("‘’‚", "'") | {"\u200b": None, "\0": None})
_DASHES = re.compile(r"^[—–−-]+(?=[^\W\d])")
_WORD = re.compile(r"""([—–−-]+\w+=)?(?:"([^"]*)"|'(.*?)'|`([^`]*)`)(?=\s|$)|\S+""")
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", re.DOTALL)
_NOTE = re.compile(r"<!--.*?(?:-->|$)")
_QUOTING_TAG = re.compile(r"<(/?)(?:pre|code|blockquote)\b", re.IGNORECASE)


def parse_comment(body: str, app: str) -> list[Command]:
    """One command for each line that starts by naming the bot, outside quotes and code. Raises `CommandError`."""
    address = re.compile(rf"\s*@(?:bot|{re.escape(app)})(?:\[bot\])?[:,]?(?:\s+|$)", re.IGNORECASE)
    # Anyone can comment, and some Markdown takes seconds to parse when it goes on for long.
    written = re.split(r"\r\n?|\n", body)
    lines = [line[found.end() :] for line in _own_lines(written[:MAX_LINES]) if (found := address.match(line))]
    too_late = any(map(address.match, written[MAX_LINES:]))
    if too_late or len(lines) > MAX_COMMANDS or any(len(line) > MAX_LINE for line in lines):
        raise CommandError("too_long", commands=MAX_COMMANDS, characters=MAX_LINE, lines=MAX_LINES)
    return [_command(line.translate(_TYPOGRAPHY)) for line in lines]


def nearest(word: str, known: Collection[str]) -> str | None:
    return spelling.nearest(word, known, cutoff=0.5)


def _own_lines(written: list[str]) -> Iterator[str]:
    """The lines that the author speaks: those of top-level paragraphs that begin in no code span or HTML quote."""
    depth = 0
    for token in MarkdownIt("commonmark").disable("inline").parse("\n".join(written)):
        spoken = token.type == "inline" and token.level == 1
        if spoken or token.type == "html_block":
            shown = _HIDDEN.sub(lambda hidden: re.sub(r"[^\n]", "\0", hidden[0]), token.content)
            for line, visible in zip(token.content.split("\n"), shown.split("\n"), strict=True):
                if spoken and not depth and not visible.startswith("\0"):
                    yield _NOTE.sub("", line)
                for closing in _QUOTING_TAG.findall(visible):
                    depth = max(0, depth + (-1 if closing else 1))


def _command(line: str) -> Command:
    words = list(_words(line))
    if not words or any(option in ("-h", "--help") for option, _ in words):
        return Plain(verb="help")
    verb = _one_of(words[0][1].rstrip(".!") or words[0][1], _OPTIONS, "command")
    names, options = _arguments(verb, words[1:])
    if extra := names[1:] if verb in ("waive", "unwaive") else names:
        raise CommandError("unexpected", verb=verb, word=extra[0])
    one = {option: values[-1] for option, values in options.items() if values}
    if verb == "benchmark":
        return Benchmark(
            suites=tuple(suite.lower() for suite in _listed(options.get("--suite", []))),
            only=_listed(options.get("--only", [])),
            pattern=one.get("-k"),
            modes=tuple(_one_of(mode, get_args(Mode), "mode") for mode in _listed(options.get("--modes", []))),
            backend=_backend(one["--backend"]) if one.get("--backend") else None,
            training="--training" in options,
            runner=one.get("--runner"),
            against=one.get("--against"),
            stack="--stack" in options,
        )
    if verb not in ("waive", "unwaive"):
        return Plain(verb=verb)
    if bool(names) == ("--all" in options) or ("--all" in options and one.keys() & {"--mode", "--metric"}):
        raise CommandError("case_or_all", verb=verb)
    if verb == "waive" and "--reason" not in one:
        raise CommandError("no_reason")
    return Waive(
        verb=verb,
        case=names[0] if names else None,
        mode=_one_of(one["--mode"], get_args(Mode), "mode") if "--mode" in one else None,
        metric=_one_of(one["--metric"].replace("-", "_"), get_args(Metric), "metric") if "--metric" in one else None,
        reason=" ".join(options.get("--reason", [])),
    )


def _words(line: str) -> Iterator[tuple[str | None, str]]:
    """Each word as typed, after the option that it would be. Backslashes stay, since `-k` takes a regex."""
    for found in _WORD.finditer(line):
        quoted = next((text for text in found.groups()[1:] if text is not None), None)
        word = found[0] if quoted is None else found[1] or ""
        if _DASHES.match(word):
            typed, _, value = word.partition("=")
            name = _DASHES.sub("", typed).lower()
            yield ("-" if len(name) == 1 else "--") + name, typed
            word = value
        if text := (word if quoted is None else quoted).strip():
            yield None, text


def _arguments(verb: str, words: list[tuple[str | None, str]]) -> tuple[list[str], dict[str, list[str]]]:
    """An option takes one word, or several while they end in commas. A reason runs up to the next option."""
    names: list[str] = []
    options: dict[str, list[str]] = {}
    taking = None
    for option, word in words:
        if option and (taking != "--reason" or option in _OPTIONS[verb] or not options["--reason"]):
            options.setdefault(_one_of(option, _OPTIONS[verb], f"option of {verb}"), [])
            taking = None if option in _SWITCHES else option
        elif taking:
            options[taking].append(word)
            taking = taking if taking == "--reason" or word.endswith(",") else None
        else:
            names.append(word)
    for option, values in options.items():
        if option not in _SWITCHES and not any(value.strip(",") for value in values):
            raise CommandError("no_value", option=option)
    return names, options


def _listed(values: list[str]) -> tuple[str, ...]:
    """Splits at commas, except among a case's sizes: `a[x=1,y=2],b`."""
    items = (item.strip() for value in values for item in re.split(r",(?![^\[]*\])", value))
    return tuple(dict.fromkeys(filter(None, items)))


def _one_of(word: str, known: Collection[str], what: str) -> Any:
    if word.lower() not in known:
        raise CommandError("unknown", what=what, word=word, nearest=nearest(word, known), known=list(known))
    return word.lower()


def _backend(name: str) -> str:
    """A file's function keeps its letter case."""
    try:
        return CaseSettings(backend=name if ":" in name else name.lower()).backend
    except ValidationError as error:
        raise CommandError("cannot_run", error=f"--backend: {error.errors()[0]['ctx']['error']}") from None
