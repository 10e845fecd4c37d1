"""Finds which of the tree's functions have run, in any thread, without slowing them.

Python 3.12 has `sys.monitoring`. Python 3.11 counts each code object's first calls, to decide when to specialize it.
Where neither can be used, every function of an imported file counts as having run.
"""

import ctypes
import importlib.machinery
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from .paths import in_tree

_WARMUP_OFFSET, _NEVER_RUN = 52, -8  # `co_warmup` in CPython 3.11's `PyCodeObject`
_MONITORING_TOOL = 4


class FunctionCoverage:
    def __init__(self) -> None:
        """Starts watching. It must precede any import from the tree."""
        self.files: dict[str, list[tuple[str, CodeType]]] = {}
        self._starts: dict[int, int] = {}
        self._inspected: set[int] = set()
        self._watch: Callable[[CodeType], object] = lambda _: None
        self._count: Callable[[CodeType], int] | None = self._by_monitoring() or _by_warmup()
        original = importlib.machinery.SourceFileLoader.get_code

        def get_code(loader: Any, name: str) -> Any:
            code = original(loader, name)
            if code and (path := in_tree(loader.path)):
                found = list(_nested(code, ""))
                self.files.setdefault(path, []).extend(found)
                for _, each in found:
                    self._watch(each)
            return code

        importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]

    def inspected(self, code: CodeType) -> None:
        """Counts a function as used because its code was read, as a tracer or a JIT compiler does."""
        self._inspected.add(id(code))

    def used(self, path: str) -> list[tuple[str, CodeType]]:
        """The file's code objects that ran or were read, each with its dotted name. The module's own is ""."""
        count = self._count
        return [each for each in self.files[path] if not count or count(each[1]) or id(each[1]) in self._inspected]

    def activity(self) -> int | None:
        """A number that grows when a function of the tree runs, at least for its first calls. None if unknown."""
        if self._count is None:
            return None
        total = sum(self._count(code) for own in self.files.values() for _, code in own)
        if self._starts:
            sys.monitoring.restart_events()  # type: ignore[attr-defined,unused-ignore]
        return total

    def on_start(self, code: CodeType, _offset: int) -> Any:
        self._starts[id(code)] = self._starts.get(id(code), 0) + 1
        return sys.monitoring.DISABLE  # type: ignore[attr-defined,unused-ignore]

    def _by_monitoring(self) -> Callable[[CodeType], int] | None:
        monitoring = getattr(sys, "monitoring", None)
        if monitoring is None or monitoring.get_tool(_MONITORING_TOOL):
            return None
        monitoring.use_tool_id(_MONITORING_TOOL, "drperf")
        monitoring.register_callback(_MONITORING_TOOL, monitoring.events.PY_START, self.on_start)
        self._watch = lambda code: monitoring.set_local_events(_MONITORING_TOOL, code, monitoring.events.PY_START)
        return lambda code: self._starts.get(id(code), 0)


def _by_warmup() -> Callable[[CodeType], int] | None:
    """Returns the reader of Python 3.11's counter, if it counts the calls of a known function."""
    if sys.implementation.name != "cpython" or sys.version_info[:2] != (3, 11):
        return None

    def count(code: CodeType) -> int:
        return ctypes.c_short.from_address(id(code) + _WARMUP_OFFSET).value - _NEVER_RUN

    known = eval("lambda: None")
    seen = [(count(known.__code__), known())[0] for _ in range(3)]
    return count if seen == [0, 1, 2] else None


def _nested(code: CodeType, name: str) -> Iterator[tuple[str, CodeType]]:
    yield name, code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            # Scopes such as `<lambda>` and `<generic parameters of f>` belong to the one around them.
            yield from _nested(inner, name if inner.co_name[0] == "<" else f"{name}.{inner.co_name}".lstrip("."))
