"""Watches what a process takes from the tree: code, files, folders and modules, and what it does out of sight."""

import dis
import functools
import gc
import inspect
import linecache
import os
import pathlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

from .. import tree
from .coverage import FunctionCoverage
from .opened_files import OpenedFiles
from .paths import in_tree, is_torchs, is_users, roots

_UNSEEN = {
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"), "subprocess"),
    **dict.fromkeys(("os.fork", "os.forkpty", "drperf.process"), "subprocess"),
    **dict.fromkeys(("socket.connect", "socket.getaddrinfo", "socket.sendto", "socket.bind"), "network"),
    **dict.fromkeys(("ctypes.dlopen", "ctypes.dlsym"), "native"),
}
_COMPILERS = re.compile(r"/torch/_(inductor|dynamo)/|/triton/")
# They read source to import it, to quote it in messages, or to key a cache that a recording never uses.
_READS_SOURCE = re.compile(r"<frozen importlib|/(linecache|tokenize|_inductor/codecache|_dynamo/pgo)\.py$")
_LISTS_MODULES = re.compile(r"<frozen importlib|/importlib[/_]metadata|/pkg_resources/|/torch/_inductor/codecache\.py$")
_FILE_NAME = re.compile(r"[\w-][\w.-]{0,99}")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/usr/", "/lib/", "/etc/")


class Watcher:
    def __init__(self) -> None:
        """Starts watching, for the rest of the process. It must precede any import from the tree."""
        self.coverage = FunctionCoverage()
        self.unseen: set[str] = set()
        self.on_command: Callable[[list[str]], None] = lambda _: None
        self._opened = OpenedFiles(roots())
        self._read, self._probed, self._listed, self._outside = set[str](), {"src"}, set[str](), set[str]()
        self._accesses = 0
        self._modules: dict[str, set[str]] = defaultdict(set)
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "sqlite3.connect": self._on_open,
            "drperf.stat": self._on_stat,
            "drperf.source": self._on_source,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "object.__getattr__": self._on_attribute,
            **{event: functools.partial(self._on_unseen, kind) for event, kind in _UNSEEN.items()},
        }
        for name in {"sitecustomize", "usercustomize", *tree.looked_up, *sys.modules}:
            self.find_spec(name.partition(".")[0], None)
        sys.meta_path.insert(0, self)
        _audit_more()
        handlers = self._handlers

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)

        self.hooks = (hook.__code__, FunctionCoverage.on_start.__code__)
        sys.addaudithook(hook)

    def find_spec(self, name: str, path: Iterable[str] | None, _target: Any = None) -> None:
        """Notes where a module is looked for, since a new file there would be imported in its place."""
        for folder in sys.path if path is None else path:
            if isinstance(folder, str) and (inside := in_tree(str(Path(folder).absolute()))) is not None:
                self._modules[inside].add(name.rpartition(".")[2])

    def accesses(self) -> int:
        """A number that grows whenever a file of the tree is opened or asked about by this process."""
        return self._accesses

    def drain(self) -> None:
        """Reads inotify's queue, which is short. Python's own events say better how its source files were used."""
        self._read.update(filter(None, (in_tree(file) for file in self._opened.take() if not file.endswith(".py"))))

    def mentions(self, name: str) -> bool:
        """Whether any of the tree's code that was used has a name with this in it."""
        used = (code for path in self.coverage.files if not is_torchs(path) for _, code in self.coverage.used(path))
        return any(name in each for code in used for each in (*code.co_names, *_strings(code)))

    def dependencies(self, is_open: bool) -> dict[str, Any]:
        """The fields of `Dependencies`. With `is_open`, later calls may run any of the tree's code."""
        self.drain()
        coverage = self.coverage
        modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        imported = {in_tree(file) for file in modules if isinstance(file, str)}
        mapped = set(filter(None, map(in_tree, mapped_files())))
        if any(not is_torchs(path) and ".so" in Path(path).name for path in mapped):
            self.unseen.add("native")
        used = {path: coverage.used(path) for path in coverage.files}
        ours = [path for path in used if not is_torchs(path)]
        texts = (
            text for path in ours for _, code in (coverage.files if is_open else used)[path] for text in _strings(code)
        )
        documenting = {path for path, own in used.items() if any(_reads_docstrings(code) for _, code in own)}
        return {
            "functions": {path: sorted({name for name, _ in own if name}) for path, own in used.items()},
            "read": sorted(self._read | mapped | (set(filter(None, imported)) - used.keys())),
            "probed": sorted(self._probed),
            "listed": sorted(self._listed),
            "modules": {folder: sorted(names) for folder, names in self._modules.items()},
            "named": sorted({name for text in texts if (name := _file_name(text))}),
            "documented": sorted(used if documenting.intersection(ours) else documenting),
            "outside": sorted(self._outside),
            "unseen": sorted(self.unseen),
            "is_open": is_open,
            "sees_native_reads": self._opened.is_complete,
        }

    def _on_open(self, file: object, *_: object) -> None:
        if (absolute := _absolute(file)) is None:
            return
        if (path := in_tree(absolute)) is None:
            if not _is_machines(absolute):
                self._outside.add(absolute)
        elif not (path.endswith((".py", ".pyc")) and _is_called_by(_READS_SOURCE)):
            self._read.add(path)
            self._accesses += 1

    def _on_stat(self, file: object) -> None:
        if sys._getframe(3).f_code.co_name in ("realpath", "_joinrealpath"):  # which `in_tree` itself calls
            return
        if (absolute := _absolute(file)) and (path := in_tree(absolute)):
            # Tracebacks ask whether a source file exists. Of any other file, the size may be what is wanted.
            (self._probed if path.endswith(".py") else self._read).add(path)
            self._accesses += not (path.endswith(".py") and _is_called_by(_READS_SOURCE))

    def _on_source(self, file: str) -> None:
        if (path := in_tree(file)) and not any(_COMPILERS.search(each.f_code.co_filename) for each in _stack(6)):
            self._read.add(path)

    def _on_listing(self, folder: object) -> None:
        folder = f"/proc/self/fd/{folder}" if isinstance(folder, int) else folder
        if (path := in_tree(os.path.realpath(_absolute(folder or ".") or "/"))) is not None and not _is_called_by(
            _LISTS_MODULES
        ):
            self._listed.add(path)
            self._accesses += 1

    def _on_attribute(self, owner: object, name: str) -> None:
        if name == "__code__" and type(owner) is FunctionType:
            # Reading the attribute here would raise this event again.
            self.coverage.inspected(next(each for each in gc.get_referents(owner) if type(each) is CodeType))

    def _on_unseen(self, kind: str, *arguments: Any) -> None:
        """Notes it if the tree's code asked for it, and not a compiler or a library that is being imported."""
        if kind == "subprocess" and len(arguments) > 1 and isinstance(arguments[1], list):
            self.on_command(list(map(str, arguments[1])))
        for frame in _stack(10_000):
            file = frame.f_code.co_filename
            if is_users(file):
                self.unseen.add(kind)
            if is_users(file) or _COMPILERS.search(file) or file.startswith("<frozen importlib"):
                return


def mapped_files() -> set[str]:
    """The files in this process's memory, such as its native libraries. Empty except on Linux."""
    with suppress(OSError):
        return set(re.findall(r" (/.*)$", Path("/proc/self/maps").read_text(errors="replace"), re.M))
    return set()


def _audit_more() -> None:
    """Raises audit events for what Python has none: asking about a file, reading source, and spawning a process."""

    def announced(original: Any, event: str, subject: Callable[[Any], object] = lambda first: first) -> Any:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            sys.audit(event, subject(args[0] if args else next(iter(kwargs.values()), None)))
            return original(*args, **kwargs)

        return wrapper

    for name in ("stat", "lstat", "access"):
        original = getattr(os, name)
        setattr(os, name, wrapper := announced(original, "drperf.stat"))
        for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in supporting:
                supporting.add(wrapper)
    if accessor := getattr(pathlib, "_NormalAccessor", None):  # Python 3.10 bound `os.stat` at import
        accessor.stat = staticmethod(os.stat)
    inspect.findsource = announced(inspect.findsource, "drperf.source", _source_file)
    from multiprocessing import util

    util.spawnv_passfds = announced(util.spawnv_passfds, "drperf.process")


def _source_file(subject: Any) -> str:
    """The file whose source is wanted. Of a frame, only the line is wanted, to quote it."""
    return "" if inspect.isframe(subject) or inspect.istraceback(subject) else inspect.getfile(subject)


def _stack(most: int) -> Iterator[FrameType]:
    """The frames of whoever caused the event, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame and most:
        if frame.f_globals is not globals():
            most -= 1
            yield frame
        frame = frame.f_back


def _is_called_by(files: re.Pattern[str]) -> bool:
    """Whether a nearby caller is in one of these files, with none of the tree's own code in between."""
    for frame in _stack(4):
        if is_users(file := frame.f_code.co_filename):
            return False
        if files.search(file):
            return True
    return False


def _absolute(file: object) -> str | None:
    if not isinstance(file, (str, bytes, os.PathLike)):
        return None
    path = os.fsdecode(file)
    return None if "\0" in path else path if path.startswith("/") else f"{os.getcwd()}/{path}"  # noqa: PTH109


def _is_machines(file: str) -> bool:
    """Whether the file is the system's, an installed package's or this worker's own."""
    private = (os.environ.get(name) for name in ("TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))
    own = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]), *filter(None, private))
    return file.startswith((*_SYSTEM, *own)) or "-packages/" in file or "/toolchain-" in file


def _strings(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        yield from (each for each in (constant if isinstance(constant, tuple) else (constant,)) if type(each) is str)


def _file_name(text: str) -> str | None:
    """The last part of a text that looks like a path: it has a slash or a dot, and no space."""
    name = text.rpartition("/")[2]
    is_path = ("/" in text or "." in name) and " " not in text and "://" not in text
    return name if is_path and _FILE_NAME.fullmatch(name) else None


def _reads_docstrings(code: CodeType) -> bool:
    if "getdoc" in code.co_names:
        return True
    # A module or class with a docstring has the name too, and disassembling them all is slow.
    if "__doc__" not in (*code.co_names, *_strings(code)) or "__doc__" not in "".join(
        linecache.getlines(code.co_filename)
    ):
        return False
    loads = (each.argval for each in dis.get_instructions(code) if each.opname.startswith("LOAD"))
    return "__doc__" in loads
