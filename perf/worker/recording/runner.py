"""The steps of a worker that records a cell and times nothing."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch

from .. import tree
from ..cell import CellRunner, Reply
from ..internals.access import compiler_settings
from ..internals.backend_state import BackendSnapshot
from ..internals.capture import Capture, never_compile
from ..internals.nesting import uncompiled
from ..subject import seed
from ..tensors import bytes_held
from .paths import in_tree, is_users, masked
from .process_state import changed_variables, has_busy_thread, process_state
from .steady_call import SteadyCall
from .values import CACHE_KEY, Opaque, ValueHasher, stable
from .watcher import Watcher

_COMMENT = re.compile(r"^\s*(# |//).*\n|  # .*", re.M)


class RecordingRunner(CellRunner):
    """While the compiler's backend is stock, equal graphs give equal code, so the backend is left out."""

    def __init__(self, watcher: Watcher, **settings: Any) -> None:
        super().__init__(**settings)
        self._watcher = watcher
        self._is_stock = self._skipped_backend = self._ran_backend = self._compiler_ran_users_code = False
        self._is_open = True
        self._backends = ValueHasher()
        self._commands: set[str] = set()

    def start(self) -> Reply:
        self._capture = Capture()
        for code in (*self._watcher.hooks, SteadyCall.on_event.__code__):
            never_compile(code)
        reply = super().start()
        self._capture.forget()
        self._capture.needs_backend, self._capture.on_traced = self._needs_backend, self._watcher.coverage.inspected
        self._capture.around_compile = nullcontext if tree.has_torch() else self._compiling
        self._watcher.on_command = self._on_command
        self._variables_before = dict(os.environ)
        with uncompiled():  # its first use patches torch
            self._snapshot = None if tree.has_torch() or not self._compiled else BackendSnapshot()
        self._watcher.drain()
        return reply

    def prepare(self) -> Reply:
        is_plain = self._snapshot is not None and ":" not in self._case["backend"] and not self._ran_backend
        self._is_stock = is_plain and not (self._watcher.mentions("_inductor") or self._snapshot.alteration())  # type: ignore[union-attr]
        self._watcher.drain()
        return super().prepare()

    def record(self) -> Reply:
        """Returns the fields of `ProgramRecord` that a worker knows."""
        found: dict[str, Any] = {"compiler_path": self._compiler_path(), "is_compiled": not self._skipped_backend}
        found["packages"] = _digest([sys.version, sorted(each.name for each in _installed())])
        try:
            found["program"] = self._program()
        except _Doubt as doubt:
            found["doubt"] = {"code": doubt.code, "detail": doubt.detail}
        except Exception as error:
            found["doubt"] = {"code": "opaque", "detail": f"{type(error).__name__}: {error}"[:200]}
        return {"found": {**found, "dependencies": self._watcher.dependencies(self._is_open)}}

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        before = self._watcher.coverage.activity()
        try:
            yield
        finally:
            self._compiler_ran_users_code |= before is None or self._watcher.coverage.activity() != before

    def _read_memory(self) -> None:
        if not self._skipped_backend:
            super()._read_memory()

    def _has_breaks(self) -> bool:
        """Whether the model is anything but one graph. An optimiser's step has graphs of its own."""
        recorder = self._compiled and self._compiled.recorder
        graphs = len(self._capture.graphs) - (recorder.graphs_apart if recorder else 0)
        return graphs != 1 or bool(recorder and recorder.breaks())

    def _needs_backend(self, backend: Any, has_foreign_calls: bool) -> bool:
        hasher = ValueHasher(tensor_values=False, depth=8)
        # Folders for caches and logs are each process's own.
        hasher.add([backend, {name: each for name, each in compiler_settings().items() if str(each)[:1] != "/"}])
        self._backends.text(hasher.hexdigest())
        is_needed = not self._is_stock or hasher.has_users_code or has_foreign_calls
        self._ran_backend |= is_needed
        self._skipped_backend |= not is_needed
        return is_needed

    def _on_command(self, words: list[str]) -> None:
        """Keeps each C++ compile's flags and source, which decide the binary together with the generated code."""
        for source in (Path(word) for word in words if word.endswith(".cpp")):
            with suppress(OSError):
                text = _COMMENT.sub("", source.read_text(errors="replace"))
                self._commands.add(_digest(CACHE_KEY.sub("#", masked(" ".join([*words, text])))))

    def _program(self) -> dict[str, str]:
        """The digest of each part of the program."""
        subject, call, capture = self._subject, self._call, self._capture
        given: list[tuple[Any, ...]] = []
        with torch.autograd.set_multithreading_enabled(False), self._implementation.forbidding_recompiles():
            accesses = self._watcher.accesses()
            steady, later = self._steady_call(None), self._steady_call(given.append)
            reads_files = self._watcher.accesses() != accesses
            is_stateful = not steady.is_repeated_by(later) or self._state_after_a_call() != self._state_after_a_call()
        call.restore()
        has_thread = has_busy_thread()
        self._is_open = steady.runs_users_code or reads_files or is_stateful or has_thread
        self._refuse_doubts(steady, is_stateful, has_thread)
        inputs, outside = ValueHasher(strict=True), ValueHasher(strict=True)
        outside.text(steady.digests(later))
        try:
            inputs.add(given)
            if self._is_open or not self._target.is_whole or self._has_breaks():
                outside.add([subject.model, call.inputs])
        except Opaque as error:
            raise _Doubt("opaque", str(error)) from None
        eager = call.check(self._target.eager).tensors
        settings = [self._settings.read(), changed_variables(self._variables_before), process_state()]
        sources = self._compiled.recorder.sources if self._compiled else []
        return {
            "graph": _hashed(capture.graphs),
            "code": _digest([[stable(_COMMENT.sub("", each)) for each in sources], sorted(self._commands)]),
            "guards": _digest([stable(line) for line in capture.guards]),
            "weights": _digest([inputs.hexdigest(), bytes_held((subject.model, call.inputs))]),
            "settings": _digest([_hashed(settings), self._backends.hexdigest()]),
            "outside": outside.hexdigest(),
            "outputs": _hashed([eager, list(self._failed_checks)]),
        }

    def _steady_call(self, on_inputs: Callable[[tuple[Any, ...]], None] | None) -> SteadyCall:
        steady = SteadyCall(self._capture.rewritten, self._has_breaks())
        self._call.restore()
        seed()
        self._capture.on_inputs = on_inputs
        steady.run(self._plain_call)
        self._capture.on_inputs = None
        return steady

    def _refuse_doubts(self, steady: SteadyCall, is_stateful: bool, has_thread: bool) -> None:
        if has_thread:
            raise _Doubt("thread")
        if is_stateful:
            raise _Doubt("stateful")
        if self._mode != "eager" and (not self._compiled or ":" in self._case["backend"]):
            raise _Doubt("backend")
        if self._ran_backend and self._device == "cuda":
            raise _Doubt("autotuned")
        if steady.opaque:
            raise _Doubt("opaque", steady.opaque)

    def _plain_call(self) -> None:
        self._call.restore_inputs()
        self._run()

    def _state_after_a_call(self) -> str:
        """Makes a call as a plain loop would, and hashes the Python state that traced code could read next time."""
        self._plain_call()
        hasher = ValueHasher(tensor_values=False)
        hasher.add(self._subject.model)
        for code, namespace in self._traced_code(is_users):
            hasher.scope(code, namespace)
        return hasher.hexdigest()

    def _traced_code(self, is_wanted: Callable[[str], bool]) -> list[tuple[Any, dict[str, Any]]]:
        distinct = {id(code): (code, namespace) for code, namespace in self._capture.traced}
        return [each for each in distinct.values() if is_wanted(each[0].co_filename)]

    def _compiler_path(self) -> str | None:
        """A digest of the work that compiling was given. None where the tree's code is part of the compiler."""
        ran_users_code = self._compiler_ran_users_code or self._capture.has_run_functions
        if self._mode != "eager" and (self._ran_backend or ran_users_code):
            return None
        hasher = ValueHasher()
        hasher.text(self._capture.instructions, len(self._capture.traced))
        for code, _ in self._traced_code(is_users):
            hasher.code(code)
        return hasher.hexdigest()


class _Doubt(Exception):
    """The program has no digest."""

    def __init__(self, code: str, detail: str = "") -> None:
        self.code, self.detail = code, detail


def _installed() -> Iterator[Path]:
    """The folders that name each installed package and its version."""
    return (each for folder in sys.path if in_tree(folder) is None for each in Path(folder).glob("*.dist-info"))


def _hashed(value: Any) -> str:
    hasher = ValueHasher()
    hasher.add(value)
    return hasher.hexdigest()


def _digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
