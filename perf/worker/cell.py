"""One case in one mode, step by step. Each step adds fields of the sample to `found`."""

import gc
import os
import platform
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from . import internals, memory, program
from .accuracy import Checker
from .dimensions import Mark, find_marks, ranges_of, sizes_to_trace
from .faults import Failure, bad_case, blamed_on, fault, relative
from .loading import file_of, load
from .proof import Proof, Verdict
from .subject import Call, Function, Outcome, Sizes, Subject
from .target import Target
from .tensors import bytes_held, describe

Reply = dict[str, Any]

# Past this, the large probe is only twice the size. A timing would choose differently from tree to tree.
_LARGE_MODEL = 100 * memory.MB


class Cell:
    def __init__(
        self, case: dict[str, Any], mode: str, device: str, thorough: bool, toolchains: str, found: dict[str, Any]
    ) -> None:
        self._case, self._mode, self._device, self._thorough = case, mode, device, thorough
        self._toolchains, self._found = Path(toolchains), found
        self._notes: list[str] = []
        self._shapes: str | None = None
        self._accurate: bool | None = None
        self._marks: list[Mark] = []
        self._is_proved = mode != "eager" and bool(case["compile"])
        # Where the frames and the generated code of the program that is timed begin.
        self._first_frame = self._first_source = 0

    def start(self) -> Reply:
        """All that does not depend on the case's code, and so does not count against its timeout."""
        memory.settle_allocator()
        for key, value in self._case["torch_config"].items():
            internals.configure(key, value)
        with blamed_on("infrastructure"):
            name = torch.cuda.get_device_name() if self._device == "cuda" else platform.machine()
        if self._mode != "eager":
            internals.import_compiler(self._case["backend"])
            if self._case["backend"] == "inductor" and self._device == "cpu":
                with blamed_on("infrastructure"):
                    internals.share_toolchain(self._toolchains)
            self._recorder = internals.Recorder(self._case["backend"])
        gc.freeze()
        gc.enable()
        # The young generation is collected less often: compiling makes millions of objects that stay.
        gc.set_threshold(50_000)
        versions = {"torch": str(torch.__version__), "python": platform.python_version()}
        return {"environment": {**versions, "device_name": name, "threads": str(torch.get_num_threads())}}

    def build(self) -> Reply:
        """Make the model and its inputs, and run them in eager."""
        case = self._case
        self._found["imported"] = {"torch": torch.__file__}
        self._ranges = ranges_of(case)
        self._subject = Subject(case, self._device)
        self._found["imported"].update({key: relative(str(file_of(case[key]))) for key in ("model", "inputs")})
        self._checker = Checker(case["accuracy"], self._subject.dtype)
        self._call = self._subject.call_at(case["sizes"])
        self._found["inputs"] = describe(self._call.inputs)
        self._target = Target(self._subject)
        with blamed_on("eager"):
            initial = self._subject.state
            self._expected: Outcome | None = self._call.check(self._target.eager)
            self._call.keep_initialisation(self._target.eager)
            if self._subject.state is not initial:
                self._expected = self._call.check(self._target.eager)
        self._call.restore()
        self._target.confirm(self._call)
        if self._is_proved and self._mode != "static" and self._ranges:
            self._marks = find_marks(case["sizes"], self._ranges, self._target.lengths_at)
        return {"footprint": memory.footprint(self._device)}

    def prepare(self) -> Reply:
        """Compile, prove the mode, check the outputs and warm up."""
        expected, self._expected = self._expected, None
        assert expected is not None
        compiling_s = None
        if self._mode == "eager":
            self._timed, actual = self._target.eager, expected
        else:
            self._match_random_numbers(expected)
            actual, compiling_s = self._compile()
            self._compare(self._call, actual, expected)
        self._found["outputs"] = self._checker.fingerprints(actual)
        self._compare_with_reference(actual)
        is_cheap = bytes_held(self._subject.model) < _LARGE_MODEL
        del actual, expected
        if self._thorough and self._shapes == "verified":
            self._probe(is_cheap)
        call_s, step_s = self._warm_up()
        if compiling_s is not None:
            self._found["compile_s"] = max(0.0, compiling_s - call_s)
        return {"call_s": step_s}

    def turn(self, discard: int, values: int, repeat: int, cores: list[int]) -> Reply:
        """Each value is the mean of `repeat` calls, which are timed singly so that restoring stays outside."""
        with _undisturbed(cores):
            for _ in range(discard):
                self._call.time(self._timed)
            sums = [sum(self._call.time(self._timed) for _ in range(repeat)) for _ in range(values)]
        return {"turn_ms": [1000 * each / repeat for each in sums]}

    def finish(self) -> Reply:
        """After the turns: what would have disturbed them."""
        if self._mode == "eager":
            return {}
        if len(self._recorder.frames()) > self._frames_when_warm:
            self._doubt(Verdict("partial", fault("recompile", "It compiled again while it was being timed")))
        if self._thorough:
            calls = max(1, min(15, int(0.1 / self._call_s)))
            self._found["speedup"] = self._speedup(max(2, calls))
            described = program.describe(self._recorder.sources[self._first_source :])
            described["guards"] = self._recorder.guards(self._first_frame)
            try:
                described["operators_us"] = program.operator_times(self._run, self._call.restore, calls, self._device)
            except RuntimeError as error:
                self._note(f"The operators could not be profiled: {fault('run', str(error))['message']}")
            self._found["program"] = described
        return {}

    def _compile(self) -> tuple[Outcome, float]:
        """The outcome at the size asked for, and the seconds that the compiling call took."""
        call, recorder = self._call_to_trace(), self._recorder
        self._proof = Proof(self._mode, self._marks, recorder, self._target.parameter_names())
        compiled = self._target.compile(self._mode)
        self._timed = self._target.through(compiled)
        try:
            outcome = call.check(self._target.through(compiled, self._proof.mark))
        except Failure:
            raise
        except Exception as error:
            raise self._proof.failure(error) from error
        seconds = outcome.seconds
        self._found["graphs"] = len(recorder.graphs)
        if (breaks := self._proof.breaks()) is not None:
            self._found.update(graph_breaks=len(breaks), break_fault=next(iter(breaks), None))
        if self._is_proved:
            self._shapes, reason = self._proof.read_graphs(all_dynamic=bool(self._case["compile"]["dynamic"]))
            self._found.update(shapes=self._shapes, shapes_fault=reason)
        recorder.release_inputs()
        if call is not self._call:
            call.restore()
            frames, sources = len(recorder.frames()), len(recorder.sources)
            outcome = self._call.check(self._timed)
            if len(recorder.frames()) > frames:
                self._first_frame, self._first_source = frames, sources
                if self._mode == "unbacked" or not self._has_trivial_length(self._call.sizes):
                    message = f"Compiles again at {self._label(self._call.sizes)}"
                    self._doubt(Verdict("partial", fault("recompile", message)))
        return outcome, seconds

    def _call_to_trace(self) -> Call:
        if not self._marks:
            return self._call
        for sizes in sizes_to_trace(self._case["sizes"], self._ranges):
            with suppress(Failure), blamed_on("eager"):
                if self._has_trivial_length(sizes):
                    continue
                if sizes == self._call.sizes:
                    return self._call
                call = self._subject.call_at(sizes)
                call.check(self._target.eager)
                return call
        raise bad_case("dynamic", "The case runs at no size that makes its dynamic lengths 2 or more. Give a `hint`.")

    def _has_trivial_length(self, sizes: Sizes) -> bool:
        lengths = self._target.lengths_at(sizes)
        return any(lengths.get(mark.slot, 2) < 2 for mark in self._marks)

    def _probe(self, is_cheap: bool) -> None:
        """Run other sizes, on unmarked inputs, with recompiling forbidden."""
        for name, limits in self._ranges.items():
            # On CUDA an index past a position table kills the process, so only a batch grows without a `max`.
            may_grow = self._device == "cpu" or name == "batch"
            probes = limits.probes(0 if self._mode == "unbacked" else 2, may_grow, is_cheap)
            accepted = sum(self._probe_at({**self._call.sizes, name: value}) for value in probes)
            for value in limits.neighbours():
                if accepted < 2 and value not in probes:
                    accepted += self._probe_at({**self._call.sizes, name: value})
            if not accepted:
                self._note(f"Eager accepts no other value of {name}, so only its symbols prove the mode.")

    def _probe_at(self, sizes: Sizes) -> bool:
        """Whether the size counts. It does not if eager rejects it."""
        if self._shapes != "verified":
            return True
        try:
            with blamed_on("eager"):
                lengths = self._target.lengths_at(sizes)
                marked = [(mark, lengths[mark.slot]) for mark in self._marks if mark.slot in lengths]
                if not all(mark.admits(n, sizes) and (n >= 2 or self._mode == "unbacked") for mark, n in marked):
                    return False
                call = self._subject.call_at(sizes)
                expected = call.check(self._target.eager)
        except Failure:
            return False
        try:
            with torch.compiler.set_stance("fail_on_recompile"):
                actual = call.check(self._timed)
        except torch.OutOfMemoryError:
            return False
        except Exception as error:
            self._doubt(self._proof.refusal(error, self._label(sizes)))
        else:
            self._compare(call, actual, expected)
        call.restore()
        return True

    def _match_random_numbers(self, expected: Outcome) -> None:
        case = self._case
        is_ours_to_set = not case["accuracy"]["skip"] and "inductor.fallback_random" not in case["torch_config"]
        if expected.is_random and is_ours_to_set and case["backend"] == "inductor":
            internals.configure("inductor.fallback_random", True)
            self._note("The case draws random numbers, so Inductor uses eager's generator (fallback_random).")

    def _compare(self, call: Call, actual: Outcome, expected: Outcome) -> None:
        if self._case["accuracy"]["skip"] or self._accurate is False:
            return
        if not expected.tensors and not actual.tensors:
            self._note("The call returns and changes no tensor, so there are no outputs to check.")
            return
        difference = self._checker.difference(actual, expected, "eager")
        if difference and self._checker.difference(call.check(self._target.eager), expected, "eager"):
            self._note("Two seeded eager calls disagree, so outputs were not checked. The case may need `reset`.")
            return
        self._judge(
            difference and (difference if call is self._call else f"At {self._label(call.sizes)}, {difference}")
        )

    def _compare_with_reference(self, actual: Outcome) -> None:
        settings, key = self._case["accuracy"], "accuracy.reference"
        if settings["skip"]:
            self._note(f"Outputs were not checked: {settings['skip']}")
        if settings["skip"] or not settings["reference"]:
            return
        reference = self._subject.reference(load(settings["reference"], key), key)
        with blamed_on("load", key):
            wanted = self._call.returned_by(reference)
        returned = {path: each for path, each in actual.tensors.items() if path.startswith("output")}
        difference = self._checker.difference(Outcome(returned, {}), wanted, "the reference")
        if self._accurate is not False:
            self._judge(difference)

    def _judge(self, difference: str | None) -> None:
        self._accurate = difference is None
        self._found.update(accurate=self._accurate, accuracy_fault=difference and fault("accuracy", difference))

    def _warm_up(self) -> tuple[float, float]:
        """Measures memory, and returns the seconds of a steady call without and with its restoring."""
        call = self._call
        call.time(self._timed)
        call.restore()
        held = bytes_held((self._subject.model, call.inputs))
        self._found["memory_mb"] = memory.peak_mb(self._run, call.restore, held, self._device)
        timings: list[float] = []
        steps: list[float] = []
        while sum(steps) < (0.3 if self._device == "cuda" else 0.05):
            started = time.perf_counter()
            timings.append(call.time(self._timed))
            steps.append(time.perf_counter() - started)
        self._call_s = statistics.median(steps)
        self._frames_when_warm = 0 if self._mode == "eager" else len(self._recorder.frames())
        return statistics.median(timings), self._call_s

    def _speedup(self, pairs: int) -> float:
        ratios = []
        for pair in range(pairs):
            order: list[Function] = [self._target.eager, self._timed]
            seconds = [self._call.time(each) for each in (order[::-1] if pair % 2 else order)]
            ratios.append(seconds[1] / seconds[0] if pair % 2 else seconds[0] / seconds[1])
        return statistics.median(ratios)

    def _run(self) -> None:
        self._call.run(self._timed)

    def _doubt(self, verdict: Verdict) -> None:
        """The first reason against the mode stands."""
        if self._shapes == "verified":
            self._shapes = verdict.shapes
            self._found.update(shapes=verdict.shapes, shapes_fault=verdict.fault)
        elif self._shapes is None and verdict.fault:
            self._note(verdict.fault["message"])

    def _note(self, text: str) -> None:
        self._notes = list(dict.fromkeys([*self._notes, text]))
        self._found["notes"] = self._notes

    def _label(self, sizes: Sizes) -> str:
        return ", ".join(f"{name}={sizes[name]}" for name in self._ranges)


@contextmanager
def _undisturbed(cores: list[int]) -> Iterator[None]:
    """No garbage collection, and the same cores as the other workers of the round."""
    if cores and hasattr(os, "sched_setaffinity"):
        with suppress(OSError):
            os.sched_setaffinity(0, cores)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
