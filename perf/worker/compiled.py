"""A case through `torch.compile`, or through the user's own function from model to model."""

import time
from typing import Any

from . import program, work
from .dimensions import Mark
from .faults import Failure, fault
from .found import Found, Verdict
from .implementation import Implementation
from .internals.access import configure
from .internals.clocks import GraphClock, PhaseClock
from .internals.recorder import Recorder
from .proof import Proof
from .subject import Call, Function, Outcome
from .target import Target


class Compiled(Implementation):
    def __init__(self, case: dict[str, Any], mode: str, compiler: str, found: Found) -> None:
        """Before the case's code runs, as that may compile something itself."""
        self._case, self._mode, self._found = case, mode, found
        self._recorder = Recorder(compiler)
        self._phases = PhaseClock(case["compile_clock"], compiler)
        self._graphs = GraphClock(compiler) if "call_overhead" in case["metrics"] else None
        # Where the frames and the generated code of the program that is timed begin.
        self._first_frame = self._first_source = 0
        self._made = (0, 0)

    def aim(self, target: Target, marks: list[Mark]) -> None:
        self._target = target
        self._proof = Proof(self._mode, marks, self._recorder, target.parameter_names())

    def make(self, call: Call) -> tuple[Outcome, float]:
        started = time.perf_counter()
        with work.counted():
            self._inner = self._target.compile(self._mode, call)
        seconds = time.perf_counter() - started
        self.timed = self._target.through(self._inner)
        try:
            outcome = call.check(self.marking())
        except Failure:
            raise
        except Exception as error:
            raise self._proof.failure(error) from error
        self._found.set(graphs=len(self._recorder.graphs), compile_cost=self._phases.cost())
        if (breaks := self._proof.breaks()) is not None:
            self._found.set(graph_breaks=len(breaks), break_fault=next(iter(breaks), None))
        if ":" in self._case["backend"] and not self._recorder.frames():
            if self._mode == "unbacked":
                raise Failure(
                    fault("skip", "Its backend does not call torch.compile, so nothing is unbacked"), "skipped"
                )
        elif self._case["compile"]:
            self._found.prove(self._proof.read_graphs(all_dynamic=bool(self._case["compile"]["dynamic"])))
        self._recorder.release_inputs()
        self._made = self.compiles(), len(self._recorder.sources)
        return outcome, seconds + outcome.seconds

    def marking(self) -> Function:
        return self._target.through(self._inner, self._proof.mark)

    def compiles(self) -> int:
        return len(self._recorder.frames())

    def keep_newest(self) -> None:
        self._first_frame, self._first_source = self._made

    def refusal(self, error: BaseException, where: str) -> Verdict:
        return self._proof.refusal(error, where)

    def inside_graphs(self) -> float | None:
        return self._graphs.inside if self._graphs else None

    def describe(self) -> dict[str, Any]:
        described = program.describe(self._recorder.sources[self._first_source :])
        skips = self._recorder.cudagraph_skips() if uses_cuda_graphs(self._case) else None
        return {**described, "guards": self._recorder.guards(self._first_frame), "cudagraph_skips": skips}


def uses_cuda_graphs(case: dict[str, Any]) -> bool:
    settings = case["compile"] or {"mode": None, "options": {}}
    asked = settings["options"].get("triton.cudagraphs") or case["torch_config"].get("inductor.triton.cudagraphs")
    return bool(asked) or settings["mode"] in ("reduce-overhead", "max-autotune") or case["backend"] == "cudagraphs"


def lift_recompile_limits() -> None:
    """Past them, Dynamo would run a new shape in eager without a word."""
    for key in ("dynamo.recompile_limit", "dynamo.accumulated_recompile_limit"):
        configure(key, 100_000)
