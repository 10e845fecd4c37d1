"""Splits one command's line into names and options. It accepts the curly quotes and long dashes that phones type."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from drperf.bot.model.commands import CommandError
from drperf.perf import spelling

OptionValue = Literal["nothing", "word", "text"]
"""What follows an option. A `word` goes on while it ends in a comma, and `text` runs up to the next option."""
Word = tuple[str | None, str]

_TYPOGRAPHY = str.maketrans(dict.fromkeys("“”„«»", '"') | dict.fromkeys("‘’‚", "'") | {"\u200b": None, "\0": None})
_DASHES = re.compile(r"^[—–−-]+(?=[^\W\d])")
_WORD = re.compile(r"""([—–−-]+\w+=)?(?:"([^"]*)"|'(.*?)'|`([^`]*)`)(?=\s|$)|\S+""")


@dataclass(frozen=True)
class CommandArguments:
    """A command as it was typed. `names` are the words that belong to no option."""

    verb: str
    names: list[str]
    options: dict[str, list[str]]

    def value(self, option: str) -> str | None:
        """Return the option's last value, or None if it was not given."""
        return next(reversed(self.options.get(option, [])), None)

    def values(self, option: str) -> tuple[str, ...]:
        """Return the option's values, split at commas except among a case's sizes: `a[x=1,y=2],b`."""
        items = (item.strip() for value in self.options.get(option, []) for item in re.split(r",(?![^\[]*\])", value))
        return tuple(dict.fromkeys(filter(None, items)))


def split_words(line: str) -> Iterator[Word]:
    """Yield (option or None, word as typed) for each word. Backslashes stay, since `-k` takes a regex."""
    for found in _WORD.finditer(line.translate(_TYPOGRAPHY)):
        quoted = next((text for text in found.groups()[1:] if text is not None), None)
        word = found[0] if quoted is None else found[1] or ""
        if _DASHES.match(word):
            typed, _, value = word.partition("=")
            name = _DASHES.sub("", typed).lower()
            yield ("-" if len(name) == 1 else "--") + name, typed
            word = value
        if text := (word if quoted is None else quoted).strip():
            yield None, text


def read_arguments(verb: str, known: Mapping[str, OptionValue], words: list[Word]) -> CommandArguments:
    """Sort the words after the verb into names and options. Raises `CommandError` for an unknown or empty option."""
    names: list[str] = []
    options: dict[str, list[str]] = {}
    open_option = None
    for option, word in words:
        is_in_text = open_option and known[open_option] == "text" and options[open_option]
        if option and (option in known or not is_in_text):
            options.setdefault(one_of(option, known, f"option of {verb}"), [])
            open_option = None if known[option] == "nothing" else option
        elif open_option:
            options[open_option].append(word)
            open_option = open_option if known[open_option] == "text" or word.endswith(",") else None
        else:
            names.append(word)
    for option, values in options.items():
        if known[option] != "nothing" and not any(value.strip(",") for value in values):
            raise CommandError("no_value", option=option)
    return CommandArguments(verb, names, options)


def one_of(word: str, known: Collection[str], what: str) -> Any:
    """Return the word in lower case. Raises `CommandError`, with the nearest known one, if it is unknown."""
    if word.lower() not in known:
        raise CommandError("unknown", what=what, word=word, nearest=nearest(word, known), known=list(known))
    return word.lower()


def nearest(word: str, known: Collection[str]) -> str | None:
    return spelling.nearest(word, known, cutoff=0.5)
