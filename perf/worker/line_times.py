"""Times a call line by line: each launch in generated code, each node of a traced graph, each line of the model.

What runs under such a line, such as one of torch's operators, counts as that line's time.
"""

import json
import linecache
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from . import tree
from .faults import innermost, is_in_torch, places_in_text, real_places, relative
from .internals.profiling import hide_from_dynamo
from .internals.provenance import SOURCE_COMMENT
from .subject import Call, Function

SourceLine = tuple[str, int, str]
Label = tuple[str, tuple[SourceLine, ...]]  # a kernel's name, and the model's lines that it computes
Position = tuple[CodeType, int]

_OVERHEAD: Label = ("guards and wrappers", ())
_MAX_LAUNCHES = 80
_LAUNCH = re.compile(
    r"\s*(?:\w+ = )?((?:cpp|triton)_\w+?(?=(?:_\d+)?(?:\.run)?\()|(?:extern_kernels|torch\.ops|aten)\.[\w.]+)"
)


def launch_times(call: Call, function: Function, calls: int) -> list[dict[str, Any]]:
    """The fields of each `Launch`, slowest first: the median time in a call, and the spread between the calls."""
    clock = _LineClock(call.subject.device)
    by_call = []
    with torch.autograd.set_multithreading_enabled(False):  # or a GPU's backward pass would run in another thread
        for _ in range(calls):
            call.restore()
            by_call.append(clock.time(lambda: call.run(function)))
    found: list[dict[str, Any]] = []
    for label in {label for times in by_call for label in times}:
        low, middle, high = statistics.quantiles([1e6 * times.get(label, 0) for times in by_call], method="inclusive")
        lines = [{"file": file, "line": line, "source": source} for file, line, source in label[1]]
        found.append({"kernel": label[0], "lines": lines, "us": round(middle, 2), "spread_us": round(high - low, 2)})
    found.sort(key=lambda each: -each["us"])
    rest = sum(each["us"] for each in found[_MAX_LAUNCHES:])
    return found[:_MAX_LAUNCHES] + ([{"kernel": "small kernels", "us": rest}] if rest else [])


class _LineClock:
    def __init__(self, device: str) -> None:
        self._wait = torch.cuda.synchronize if device == "cuda" else None
        self._is_watched: dict[CodeType, bool] = {}
        self._graphs: dict[CodeType, Any] = {}
        self._labels: dict[Position | None, Label] = {None: _OVERHEAD}
        hide_from_dynamo(_LineClock._on_call, _LineClock._on_line)

    def time(self, run: Callable[[], object]) -> dict[Label, float]:
        self._seconds: dict[Position | None, float] = defaultdict(float)
        self._stack: list[Position | None] = [None]
        earlier, self._since = sys.gettrace(), time.perf_counter()
        sys.settrace(self._on_call)
        try:
            run()
        finally:
            sys.settrace(earlier)
        self._seconds[None] += time.perf_counter() - self._since
        totals: dict[Label, float] = defaultdict(float)
        for position, seconds in self._seconds.items():
            if position and position not in self._labels:
                self._labels[position] = self._label(*position)
            totals[self._labels[position]] += seconds
        return totals

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        code = frame.f_code
        if code not in self._is_watched:
            file = code.co_filename
            is_model = bool(real_places([(file, 0)])) and not is_in_torch(file)
            if file.startswith("<eval_with_key>") and isinstance(frame.f_locals.get("self"), torch.fx.GraphModule):
                self._graphs[code] = {node.name: node for node in frame.f_locals["self"].graph.nodes}
            self._is_watched[code] = is_model or code in self._graphs or _is_generated(file)
        if not self._is_watched[code]:
            return None
        self._stack.append(self._stack[-1])
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _argument: Any) -> Any:
        if self._wait:
            self._wait()
        self._seconds[self._stack[-1]] += time.perf_counter() - self._since
        if event == "return":
            self._stack.pop()
        else:
            self._stack[-1] = frame.f_code, frame.f_lineno or 0
        self._since = time.perf_counter()
        return self._on_line

    def _label(self, code: CodeType, line: int) -> Label:
        file = code.co_filename
        text = linecache.getline(file, line)
        if code in self._graphs:
            node = self._graphs[code].get(text.strip().partition(" ")[0].rstrip(":"))
            place = node and innermost(places_in_text(node.stack_trace or ""))
            return (getattr(node.target, "__name__", str(node.target)), (_source_line(*place),)) if place else _OVERHEAD
        if not _is_generated(file):
            return "Python", (_source_line(file, line),)
        if not (launch := _LAUNCH.match(text)):
            return _OVERHEAD
        name = launch[1].removeprefix("extern_kernels.").removeprefix("torch.ops.").removesuffix(".default")
        return name[:200], _commented_lines(linecache.getlines(file)[: line - 1])


def _commented_lines(above: list[str]) -> tuple[SourceLine, ...]:
    """The source lines that the comments since the last launch name."""
    found = []
    for text in map(str.strip, reversed(above)):
        if _LAUNCH.match(text) or text.startswith("def "):
            break
        if text.startswith(SOURCE_COMMENT):
            found.append(_as_it_is_now(*json.loads(text.removeprefix(SOURCE_COMMENT))))
    return tuple(sorted(set(found)))


def _as_it_is_now(file: str, line: int, source: str) -> SourceLine:
    """Code from a kept cache names the lines of an earlier version of the file, which may have moved since."""
    lines = enumerate(linecache.getlines(str(tree.root / file)), 1)
    same = (number for number, text in lines if text.strip()[:200] == source)
    return file, min(same, key=lambda number: abs(number - line), default=line), source


def _source_line(file: str, line: int) -> SourceLine:
    return relative(file), line, linecache.getline(file, line).strip()[:200]


def _is_generated(file: str) -> bool:
    return bool(re.fullmatch(r"c[a-z2-7]{51}", Path(file).stem))
