"""Hashes what runs outside the compiled graphs in a steady call, with the values that it reads."""

import sys
from collections.abc import Callable, Collection
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from ..faults import WORKER
from .paths import in_tree, is_users
from .values import CACHE_KEY, Opaque, ValueHasher, names_in, stable

_MOST_EVENTS = 5_000_000
# How far into a library's objects the values that its code reads are followed.
_LIBRARY_DEPTH = 2
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_GENERATED = "generated code"


class SteadyCall:
    """A profile of one call. `rewritten` has the ids of the code objects that Dynamo made."""

    def __init__(self, rewritten: Collection[int], has_breaks: bool) -> None:
        self.runs_users_code = False
        self.opaque: str | None = None
        self._rewritten, self._has_breaks = rewritten, has_breaks
        self._sequence, self._users = ValueHasher(), ValueHasher(strict=True)
        self._libraries = ValueHasher()
        self._known: dict[int, tuple[CodeType, str | None]] = {}
        self._events = 0
        self._numbers: list[object] = []

    def run(self, call: Callable[[], object]) -> None:
        earlier = sys.getprofile()
        sys.setprofile(self.on_event)
        try:
            call()
        finally:
            sys.setprofile(earlier)

    def is_repeated_by(self, later: "SteadyCall") -> bool:
        """Whether a later call ran the same functions, and the tree's own saw the same values."""
        return self._digests() == later._digests()

    def digests(self, later: "SteadyCall") -> list[object]:
        """What identifies the call. A library's numbers that the `later` one has moved on, such as counters, do not."""
        return [*self._digests(), [old for old, new in zip(self._numbers, later._numbers) if old == new]]  # noqa: B905

    def _digests(self) -> list[str]:
        return [each.hexdigest() for each in (self._sequence, self._users, self._libraries)]

    def on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event not in ("call", "c_call"):
            return
        code = frame.f_code
        is_new = id(code) not in self._known
        if is_new:
            self._known[id(code)] = code, _label(code)
        if (label := self._known[id(code)][1]) is None:
            return
        self._events += 1
        self._sequence.text(label if event == "call" else getattr(argument, "__qualname__", ""))
        is_ours = is_users(code.co_filename) or is_users(frame.f_globals.get("__file__") or "")
        is_ours = is_ours and (self._has_breaks or id(code) not in self._rewritten)
        self.runs_users_code |= is_ours
        if event == "call" and not self.opaque and (is_ours or is_new):
            try:
                self._read(frame, is_ours)
            except (Opaque, RecursionError) as error:
                self.opaque = str(error)[:200]

    def _read(self, frame: FrameType, is_ours: bool) -> None:
        code = frame.f_code
        if self._events > _MOST_EVENTS:
            raise Opaque("too many calls")
        if code.co_name in _COMPREHENSIONS:  # the function around it was read with its code
            return
        if is_ours:
            self._users.scope(code, frame.f_globals)
            self._users.add(list(frame.f_locals.values()), names=names_in(code))
        elif id(code) in self._rewritten:
            self._libraries.code(code)
        elif _label(code) != _GENERATED:
            names = names_in(code)
            if in_tree(code.co_filename):
                self._libraries.code(code)
            found = (frame.f_globals[name] for name in names if name in frame.f_globals)
            for value in (*found, *frame.f_locals.values()):
                self._read_numbers(value, names, _LIBRARY_DEPTH)

    def _read_numbers(self, value: Any, names: list[str], depth: int) -> None:
        """Notes the plain values that a library's code can reach by the names that it has."""
        if type(value) in (bool, int, float, str):
            self._numbers.append(stable(CACHE_KEY.sub("#", repr(value))))
        elif type(value) in (list, tuple):
            self._numbers.append(len(value))
            for each in value[:20] if depth else ():
                self._read_numbers(each, names, depth - 1)
        elif depth:
            own = (
                {**vars(type(value)), **getattr(value, "__dict__", {})} if not isinstance(value, type) else vars(value)
            )
            for name in names:
                if name in own:
                    self._read_numbers(own[name], names, depth - 1)


def _label(code: CodeType) -> str | None:
    """What stands for a function in the sequence of calls. The harness's own are left out."""
    file = Path(code.co_filename)
    if file.is_relative_to(WORKER):
        return None
    is_generated = code.co_filename.startswith("<eval_with_key") or len(file.stem) > 50
    return _GENERATED if is_generated else stable(f"{file.name} {code.co_name}")
