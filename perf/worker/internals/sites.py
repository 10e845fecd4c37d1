"""Reads from the Python stack where the compiler is: at which line of the model, and in which line of torch."""

import ast
import functools
import linecache
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType

import torch

from ..faults import Place, is_in_torch, places, places_in_text, real_places
from .access import private

# These only pass a question on.
_MESSENGERS = re.compile(
    r"/torch/(__init__|fx/experimental/(symbolic_shapes|sym_node|recording|_size_hinting)|_inductor/sizevars"
    r"|utils/_stats|_ops)\.py$"
)
_CATCHES = {"GuardOnDataDependentSymNode", "RuntimeError", "Exception"}


@dataclass(frozen=True)
class AskingSite:
    """Where a question about sizes was asked. `stack` is the model's, outermost first."""

    stack: tuple[Place, ...]
    in_torch: Place | None
    operator: str | None  # the operator that asked, if the model's own Python did not
    in_backend: bool

    @property
    def is_models_own(self) -> bool:
        """Whether the model's own Python asked, as an `if` does, so that an edit of that line can help."""
        return bool(self.stack) and not (self.operator or self.in_backend or is_in_torch(self.stack[-1][0]))


def asking_site() -> AskingSite:
    frames = list(_frames())
    in_backend = any(frame.f_code.co_name == "call_user_compiler" for frame in frames)
    node = next(filter(None, map(_node_in, frames)), None)
    if in_backend:
        traced = places_in_text(node.stack_trace or "") if node else []
    else:
        traced = places(private("torch._guards", "TracingContext").extract_stack())
    traced = real_places(traced)
    # After a graph break, the frames further out are running for real.
    outer = _callers(frames)
    inlined = traced[-1] if traced and is_in_torch(traced[-1][0]) and not (node or in_backend) else None
    operator = getattr(node.target, "__name__", str(node.target)) if node else None
    return AskingSite((*outer, *traced), inlined or asker(), operator, in_backend)


def _callers(frames: list[FrameType]) -> list[Place]:
    """The model's running frames, outermost first. One that only resumes itself after a break called nothing."""
    compiling = (each.f_locals.get("code") for each in frames if each.f_code.co_name == "_compile")
    callee, found = getattr(next(compiling, None), "co_name", ""), []
    for frame in frames:
        place = frame.f_code.co_filename, frame.f_lineno
        if real_places([place]) and not is_in_torch(place[0]):
            found += [] if callee.startswith("torch_dynamo_resume_in_") else [place]
            callee = frame.f_code.co_name
    return found[::-1]


def asker() -> Place | None:
    """The innermost line of torch that does more than pass the question on."""
    for frame in _frames():
        file = frame.f_code.co_filename
        if is_in_torch(file) and not _MESSENGERS.search(file):
            return file, frame.f_lineno
    return None


def is_caught() -> bool:
    """Whether torch would catch a data-dependent error raised here, and go on without the value."""
    for frame in _frames():
        code = frame.f_code
        if code.co_name in ("call_user_compiler", "get_fake_value") or code.co_filename.endswith("symbolic_convert.py"):
            return False
        may_catch = is_in_torch(code.co_filename) and not _CATCHES.isdisjoint(code.co_names)
        if may_catch and any(frame.f_lineno in lines for lines in _lines_that_swallow(code)):
            return True
    return False


@functools.cache
def _lines_that_swallow(code: CodeType) -> list[range]:
    """The bodies of a function's `try` statements whose handler takes such an error and raises no other."""
    first, last = code.co_firstlineno, max(line or 0 for _, _, line in code.co_lines())
    lines = linecache.getlines(code.co_filename)
    for end in range(last, last + 4):  # closing brackets may follow the last line that has code
        try:
            tree = ast.parse(textwrap.dedent("".join(lines[first - 1 : end])))
        except SyntaxError:
            continue
        return [
            range(first - 1 + node.lineno, first - 1 + node.handlers[0].lineno)
            for node in ast.walk(tree)
            if isinstance(node, ast.Try) and _swallows(node)
        ]
    return []


def _swallows(node: ast.Try) -> bool:
    for handler in node.handlers:
        if handler.type and _CATCHES & set(re.findall(r"\w+", ast.unparse(handler.type))):
            return not re.search(r"\braise\b|unimplemented", ast.unparse(handler))
    return False


def _node_in(frame: FrameType) -> torch.fx.Node | None:
    """The FX node that a frame of torch is working on."""
    code = frame.f_code
    for name in ("node", "n") if is_in_torch(code.co_filename) else ():
        if name in code.co_varnames or name in code.co_cellvars:
            found = frame.f_locals.get(name)
            is_running = code.co_name in ("run_node", "get_fake_value") or "/_inductor/" in code.co_filename
            if is_running and isinstance(found, torch.fx.Node) and found.op.startswith("call"):
                return found
    return None


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back
