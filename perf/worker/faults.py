"""Turns what went wrong into the fields of a fault: a cause, one line, and the place in the source."""

import functools
import linecache
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import tree

WORKER = Path(__file__).resolve().parent

Fault = dict[str, Any]
Place = tuple[str, int]

tracebacks: Path | None = None  # a file that gets every traceback whole

_OUT_OF_MEMORY = re.compile(
    r"^(MemoryError|OutOfMemoryError)|can't allocate memory|(CUDA|HIP).*out of memory|DefaultCPUAllocator|bad_alloc"
    r"|_STATUS_ALLOC_FAILED|Failed to allocate memory for requested buffer",
    re.M,
)
_MACHINE_LACKS = re.compile(
    r"InvalidCxxCompiler|No working C\+\+ compiler|Failed to find C compiler|TritonMissing|GPUTooOldForTriton"
    r"|Python\.h: No such file|No space left on device|Disk quota exceeded|no NVIDIA driver|No (CUDA|HIP) GPUs"
    r"|not compiled with CUDA|cuda\w*\.h: No such file|CUDA_HOME environment variable|libcuda\.so cannot found"
)


class Failure(Exception):
    """Ends the cell with this status and fault."""

    def __init__(self, fault: Fault, status: str = "error") -> None:
        super().__init__(fault["message"])
        self.fault = fault
        self.status = status


class Poisoned(BaseException):
    """A probed size tripped a device-side assert, after which the CUDA context refuses all work."""

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__(sizes)
        self.sizes = sizes


class EarlyVariables(BaseException):
    """The case set environment variables before importing torch, so the worker must restart with them."""

    def __init__(self, variables: dict[str, str]) -> None:
        super().__init__(variables)
        self.variables = variables


def poisons(error: BaseException) -> bool:
    return bool(re.search("device-side assert|illegal memory access|unspecified launch failure", str(error)))


def keep_traceback(text: str) -> None:
    if tracebacks:
        with tracebacks.open("a", encoding="utf-8", errors="replace") as file:
            print(text, file=file, end="\n\n" + "=" * 80 + "\n\n")


def source_line(place: Place | None) -> dict[str, Any] | None:
    """The fields of a `SourceLine`."""
    if place is None:
        return None
    return {"file": relative(place[0]), "line": place[1], "source": linecache.getline(*place).strip()[:300] or None}


def fault(cause: str, message: str, place: Place | None = None, **details: str | None) -> Fault:
    return {"cause": cause, "message": headline(message), **details, **(source_line(place) or {})}


def bad_case(key: str, message: str) -> Failure:
    return Failure(fault("bad_case", message, key=key))


@contextmanager
def blamed_on(cause: str, key: str | None = None) -> Iterator[None]:
    """Turns any exception inside into a Failure with this cause, unless `failure_of` recognises another."""
    try:
        yield
    except (Failure, Poisoned, EarlyVariables):
        raise
    except BaseException as error:
        raise failure_of(error, cause, key) from error


def failure_of(error: BaseException, cause: str, key: str | None = None) -> Failure:
    errors = list(chain(error))
    for each in errors:
        if any(kind.__name__ == "SkipTest" for kind in type(each).__mro__):
            return Failure(fault("skip", str(each) or "The case skipped itself"), "skipped")
    # A C++ compiler's warnings would push its errors out of the log.
    trace = "".join(traceback.format_exception(error))
    if cause != "eager":  # a probe may well be of a size that the model refuses
        keep_traceback(trace)
    log = "\n".join([trace[-7000:], *re.findall(r":\d+: (error: .{1,300})", trace[:-7000])[:3]])
    titles = [f"{type(each).__name__}: {each}" for each in errors]
    place = place_of(error)
    if any(_OUT_OF_MEMORY.search(title) for title in titles):
        return Failure(fault("process", titles[0], place, log=log), "oom")
    for title in reversed(titles):
        for line in title.splitlines():
            if _MACHINE_LACKS.search(line):
                return Failure(fault("infrastructure", line, log=log))
    # The first line of this wrapper names only the backend.
    wrapped = getattr(error, "inner_exception", None)
    message = f"{type(wrapped).__name__}: {wrapped}" if wrapped else titles[0]
    return Failure(fault(cause, message, place, key=key, log=log))


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and its chain of causes."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def place_of(error: BaseException) -> Place | None:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return error.filename, error.lineno
    raised = places(traceback.extract_tb(error.__traceback__))
    traced = places(getattr(error, "real_stack", None) or ())
    return innermost([*raised, *places_in_text(str(error)), *traced])


def places(stack: Iterable[traceback.FrameSummary]) -> list[Place]:
    return [(frame.filename, frame.lineno or 0) for frame in stack]


def places_in_text(text: str) -> list[Place]:
    return [(file, int(line)) for file, line in re.findall(r'File "([^"]+)", line (\d+)', text)]


def places_in_comment(text: str) -> list[Place]:
    """The place in a guard's comment. Dynamo cuts from its path the part that it shares with torch's."""
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    return [
        (next((each for each in files if isinstance(each, str) and each.endswith(file)), file), int(line))
        for file, line in re.findall(r"(\S+\.py):(\d+) in", text)[:1]
    ]


def innermost(stack: Iterable[Place]) -> Place | None:
    """The deepest frame of the model's own code, or else of torch."""
    real = real_places(stack)
    own = [(file, line) for file, line in real if not is_in_torch(file)]
    return (own or real)[-1] if real else None


def real_places(stack: Iterable[Place]) -> list[Place]:
    return [(file, line) for file, line in stack if not _is_scaffolding(file)]


@functools.cache
def is_in_torch(file: str) -> bool:
    """Whether the file is torch's own. A folder further up, such as an environment's, may be named `torch` too."""
    imported = getattr(sys.modules.get("torch"), "__path__", ())  # an editable install may be on no import path
    return relative(file).startswith("torch/") or any(Path(file).is_relative_to(each) for each in imported)


@functools.cache
def _is_scaffolding(name: str) -> bool:
    """Whether the file is the worker's, the standard library's or generated, and so never the place to fix."""
    file = Path(name)
    if not file.is_absolute() or file.is_relative_to(WORKER) or re.fullmatch(r"c[a-z2-7]{51}", file.stem):
        return True
    return file.is_relative_to(Path(traceback.__file__).parent) and "site-packages" not in file.parts


def relative(file: str) -> str:
    """The path from site-packages, the tree or another import root, so that it is the same in every tree."""
    installed = re.split(r"/(?:site|dist)-packages/", file)
    if len(installed) > 1:
        return installed[-1]
    for folder in (tree.root, WORKER.parents[1], *(Path(entry) for entry in sys.path if entry)):
        if Path(file).is_relative_to(folder):
            return str(Path(file).relative_to(folder))
    return file


def headline(text: str) -> str:
    lines = text.replace(f"{tree.root}/", "").strip().splitlines()
    return lines[0].strip()[:500] if lines else ""
