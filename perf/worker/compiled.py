"""Compiles a case with `torch.compile`, or with the user's own model-to-model function."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from . import program, shape_spec, work
from .dimensions import Mark
from .faults import Failure, Fault, fault, poisons
from .implementation import Implementation
from .internals import specs
from .internals.access import configure_for_harness
from .internals.clocks import GraphClock, PhaseClock
from .internals.recorder import REFUSED_RECOMPILE, Graph, Recorder
from .internals.selftest import check_hooks
from .optimizer import backend_for
from .proof import Proof, recompile_fault
from .sample import SampleBuilder, ShapesVerdict
from .subject import Call, Function, Outcome
from .target import Target


class Compiled(Implementation):
    def __init__(self, case: dict[str, Any], mode: str, compiler: str, sample: SampleBuilder) -> None:
        """Installs the hooks. It must precede the case's code, which may compile something itself."""
        self._case, self._mode, self._sample = case, mode, sample
        self.recorder = Recorder(compiler)
        check_hooks(self.recorder)
        self._phases = PhaseClock(case["compile_clock"], compiler)
        self._graphs = GraphClock(compiler) if "call_overhead" in case["metrics"] else None
        # Where the frames and the generated code of the program that is timed begin.
        self._first_frame = self._first_source = 0
        self._made = (0, 0)
        self.spec: str | None = None  # the source of the shape spec that the case was compiled with

    def set_target(self, target: Target, marks: list[Mark]) -> None:
        self._target, self._marks, self.spec = target, marks, None
        if self._case["compile"]:  # what the case's own code compiled so far was traced without the marks
            self.recorder.forget()
            self._phases.forget()
        self._proof = Proof(
            self._mode, marks, self.recorder, target.parameter_names(), target.own_static_compile(self._mode)
        )

    def make(self, call: Call) -> tuple[Outcome, float]:
        self.recorder.names.traced = call.sizes
        if optimizer := call.subject.optimizer:
            optimizer.compile(backend_for(self._case), self.recorder.apart)
        outcome, seconds = self._with_spec(call) or self._with_marks(call)
        self.recorder.require_intact()
        breaks = self._proof.breaks()
        self._sample.set(graphs=len(self.recorder.graphs), compile_cost=self._phases.cost())
        self._sample.set(graph_breaks=len(breaks), break_fault=next(iter(breaks), None))
        if ":" in self._case["backend"] and not self.recorder.frames():
            if self._mode == "unbacked":
                raise Failure(
                    fault("skip", "Its backend does not call torch.compile, so nothing is unbacked"), "skipped"
                )
        elif self._case["compile"]:
            self._sample.set_shapes(self._proof.read_graphs(all_dynamic=bool(self._case["compile"]["dynamic"])))
        self.recorder.release_inputs()
        self._made = self.compiles(), len(self.recorder.sources)
        return outcome, seconds + outcome.seconds

    def _with_spec(self, call: Call) -> tuple[Outcome, float] | None:
        """Compiles with a shape spec, where marks would need torch to be patched. None if no spec serves the case.

        A spec goes by the names of one frame's arguments, so it cannot follow a size through a graph break.
        """
        if not (self._mode == "unbacked" and shape_spec.has_related_lengths(self._marks) and self._target.takes_spec):
            return None
        spec = shape_spec.source(self._marks, self._target.lengths_at(call.sizes), self._target.parameter_names())
        if spec is None:
            return None
        self._proof.has_spec = True
        try:
            made = self._first_call(call, shape_spec.built(spec))
            if self._proof.is_declared():
                self.spec = spec
                return made
        except Exception as error:  # if the model is at fault, it fails again with marks
            if poisons(error):
                raise
        self.recorder.forget()
        self._phases.forget()
        return None

    def _with_marks(self, call: Call) -> tuple[Outcome, float]:
        self._proof.rely_on_marks()
        try:
            return self._first_call(call)
        except Failure:
            raise
        except Exception as error:
            raise self._proof.failure(error) from error

    def _first_call(self, call: Call, spec: Any = None) -> tuple[Outcome, float]:
        """Returns the outcome of the compiling call, and the seconds spent before it."""
        started = time.perf_counter()
        with work.counted():
            self._inner = self._target.compile(self._mode, call, spec)
        seconds = time.perf_counter() - started
        self.timed = self._target.through(self._inner)
        marking = self.marking()
        return call.check(marking if spec is None else specs.refusing_breaks(marking)), seconds

    def for_tracing(self, call: Call) -> Function:
        """Compiles anew, with any spec that `make` used. Returns what marks the sizes and makes the call, unchecked."""
        self.recorder.names.traced = call.sizes
        if not self.spec:
            self._proof.rely_on_marks()
        self._inner = self._target.compile(self._mode, call, self.spec and shape_spec.built(self.spec))
        self.timed = self._target.through(self._inner)
        return self._target.through(self._inner, self._proof.mark)

    def integers_at(self, call: Call) -> dict[str, Any]:
        self.recorder.names.traced = call.sizes
        return self._proof.integers(self._target.lengths_at(call.sizes))

    def marking(self) -> Function:
        self._proof.release_tensors()  # those of the last marked call
        return self._target.through(self._inner, self._proof.mark)

    def compiles(self) -> int:
        return len(self.recorder.frames())

    def keep_newest(self) -> None:
        self._first_frame, self._first_source = self._made

    def refusal(self, error: BaseException, where: str) -> ShapesVerdict:
        return self._proof.refusal(error, where)

    def forbidding_recompiles(self) -> AbstractContextManager[Any]:
        return torch.compiler.set_stance("fail_on_recompile")  # type: ignore[no-any-return]

    def refused_recompile(self, error: BaseException) -> Fault | None:
        return recompile_fault(str(error)) if REFUSED_RECOMPILE in str(error) else None

    def last_recompile(self) -> Fault | None:
        return recompile_fault(self.recorder.last_recompile_reason())

    @contextmanager
    def tracing_only(self) -> Iterator[None]:
        self.recorder.skips_backend = True
        try:
            yield
        finally:
            self.recorder.skips_backend = False

    def symbols(self) -> list[tuple[Graph, dict[str, Mark]]]:
        return self._proof.symbols

    def inside_graphs(self) -> float | None:
        return self._graphs.inside if self._graphs else None

    def describe(self) -> dict[str, Any]:
        described = program.describe(self.recorder.sources[self._first_source :])
        skips = self.recorder.cudagraph_skips() if self._target.uses_cuda_graphs else None
        return {**described, "guards": self.recorder.guards(self._first_frame), "cudagraph_skips": skips}


def lift_recompile_limits() -> None:
    """Raises Dynamo's recompile limits, past which it would silently run a new shape in eager."""
    for key in ("dynamo.recompile_limit", "dynamo.accumulated_recompile_limit"):
        configure_for_harness(key, 100_000)
