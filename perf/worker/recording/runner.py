"""The steps of a worker that records a cell and times nothing."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from .. import tree
from ..cell import CellRunner, Reply
from ..internals.access import compiler_settings, hooked
from ..internals.backend_state import BackendSnapshot
from ..internals.capture import Capture, never_compile
from ..subject import seed
from ..tensors import bytes_held
from .paths import is_users, masked
from .process_state import changed_variables, has_busy_thread, process_state
from .steady_call import SteadyCall
from .values import Opaque, ValueHasher, stable
from .watcher import Watcher

_CACHE_KEY = re.compile(r"(?:\b[a-z2-7]{2}/)?\b[a-z2-7]{51,52}\b")
_COMMENT = re.compile(r"^\s*(# |//).*\n|  # .*", re.M)


class RecordingRunner(CellRunner):
    """While the compiler's backend is stock, equal graphs give equal code, so the backend is left out."""

    def __init__(self, watcher: Watcher, **settings: Any) -> None:
        super().__init__(**settings)
        self._watcher = watcher
        self._is_stock = self._skipped_backend = self._ran_backend = self._compiler_ran_users_code = False
        self._backends = ValueHasher()
        self._commands: set[str] = set()

    def start(self) -> Reply:
        self._capture = Capture()
        for code in (*self._watcher.hooks, SteadyCall.on_event.__code__):
            never_compile(code)
        reply = super().start()
        self._capture.forget()
        self._capture.needs_backend, self._capture.on_traced = self._needs_backend, self._watcher.coverage.inspected
        self._watcher.on_command = self._on_command
        self._variables_before = dict(os.environ)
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
        steady = SteadyCall(self._capture.rewritten, has_breaks=len(self._capture.graphs) != 1 or self._has_breaks())
        program, doubt, is_open = None, None, True
        try:
            program, is_open = self._program(steady)
        except _Doubt as raised:
            doubt, is_open = {"code": raised.code, "detail": raised.detail}, raised.is_open or steady.runs_users_code
        except Exception as error:
            doubt = {"code": "opaque", "detail": f"{type(error).__name__}: {error}"[:200]}
        found = {"program": program, "doubt": doubt, "dependencies": self._watcher.dependencies(is_open)}
        return {"found": {**found, "compiler_path": self._compiler_path(), "is_compiled": not self._skipped_backend}}

    def _compile(self) -> Any:
        before = self._watcher.coverage.activity()
        made = super()._compile()
        self._compiler_ran_users_code = before is None or self._watcher.coverage.activity() != before
        return made

    def _read_memory(self) -> None:
        if not self._skipped_backend:
            super()._read_memory()

    def _has_breaks(self) -> bool:
        return bool(self._compiled and self._compiled.recorder.breaks())

    def _needs_backend(self, backend: Any) -> bool:
        hasher = ValueHasher(tensor_values=False, depth=8)
        hasher.add([backend, compiler_settings()])
        self._backends.text(hasher.hexdigest())
        is_needed = not self._is_stock or hasher.has_users_code
        self._ran_backend |= is_needed
        self._skipped_backend |= not is_needed
        return is_needed

    def _on_command(self, words: list[str]) -> None:
        """Keeps each C++ compile's flags and source, which decide the binary together with the generated code."""
        for source in (Path(word) for word in words if word.endswith(".cpp")):
            with suppress(OSError):
                text = _COMMENT.sub("", source.read_text(errors="replace"))
                self._commands.add(_digest(_CACHE_KEY.sub("#", masked(" ".join([*words, text])))))

    def _program(self, steady: SteadyCall) -> tuple[dict[str, str], bool]:
        """The digest of each part of the program, and whether the tree's code takes part in a steady call."""
        subject, call, capture = self._subject, self._call, self._capture
        inputs, accesses = ValueHasher(strict=True), self._watcher.accesses()
        given: list[tuple[Any, ...]] = []
        call.restore()
        seed()
        with torch.autograd.set_multithreading_enabled(False), self._implementation.forbidding_recompiles():
            capture.on_inputs = given.append
            steady.run(self._plain_call)
            capture.on_inputs = None
            states = [self._state_after_a_call() for _ in range(2)]
        call.restore()
        is_open = steady.runs_users_code or self._watcher.accesses() != accesses
        self._refuse_doubts(steady, states[0] != states[1])
        outside = ValueHasher(strict=True)
        outside.text(steady.digests())
        try:
            inputs.add(given)
            if is_open or not self._target.is_whole or self._has_breaks() or not capture.graphs:
                outside.add([subject.model, call.inputs])
        except Opaque as error:
            raise _Doubt("opaque", str(error)) from None
        eager = call.check(self._target.eager).tensors
        settings = [self._settings.read(), changed_variables(self._variables_before), process_state()]
        sources = self._compiled.recorder.sources if self._compiled else []
        with hooked("GraphModule"):
            graphs = _hashed(capture.graphs)
        return {
            "graph": graphs,
            "code": _digest([[stable(_COMMENT.sub("", each)) for each in sources], sorted(self._commands)]),
            "guards": _digest([stable(line) for line in capture.guards]),
            "weights": _digest([inputs.hexdigest(), bytes_held((subject.model, call.inputs))]),
            "settings": _digest([_hashed(settings), self._backends.hexdigest()]),
            "outside": outside.hexdigest(),
            "outputs": _hashed(eager),
        }, is_open

    def _refuse_doubts(self, steady: SteadyCall, is_stateful: bool) -> None:
        if is_stateful:
            raise _Doubt("stateful", is_open=True)
        if has_busy_thread():
            raise _Doubt("thread", is_open=True)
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
        if self._mode != "eager" and (self._ran_backend or self._compiler_ran_users_code):
            return None
        hasher = ValueHasher()
        hasher.text(self._capture.instructions, len(self._capture.traced))
        for code, _ in self._traced_code(is_users):
            hasher.code(code)
        return hasher.hexdigest()


class _Doubt(Exception):
    """The program has no digest. With `is_open`, a later call may run code that none has run so far."""

    def __init__(self, code: str, detail: str = "", is_open: bool = False) -> None:
        self.code, self.detail, self.is_open = code, detail, is_open


def _hashed(value: Any) -> str:
    hasher = ValueHasher()
    hasher.add(value)
    return hasher.hexdigest()


def _digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
