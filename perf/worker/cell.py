"""Runs one case in one mode. Each public method is a step of the protocol, and adds fields to the sample."""

import gc
import platform
import statistics
from typing import Any

import torch

from . import exported, memory, modes, program
from .arguments import plain_arguments
from .audit import Audit
from .compiled import Compiled, lift_recompile_limits
from .dimensions import find_marks, ranges_of
from .faults import Failure, blamed_on, fault, poisons, relative
from .implementation import Implementation
from .internals.access import configure
from .internals.caching import CacheWatch
from .internals.questions import SizeQuestions
from .internals.toolchain import load_compiler
from .line_times import launch_times
from .loading import file_of, require_own_modules
from .plain_loop import PlainLoop
from .precision import weight_dtypes
from .probing import Prober
from .sample import SampleBuilder, ShapesVerdict
from .settings import Settings, shown_value
from .subject import Outcome, Sizes, Subject
from .target import Target
from .tensors import bytes_held, describe_shapes
from .timing import Timer, pin_to

Reply = dict[str, Any]

# Past this, the large probe is only twice the size. Choosing by time would differ between trees.
_LARGE_MODEL = 100 * memory.MB


class CellRunner:
    def __init__(
        self,
        case: dict[str, Any],
        mode: str,
        device: str,
        thorough: bool,
        compiler: str,
        toolchains: str,
        rejected: list[Sizes],
        variables: dict[str, str],
        flipped: list[str],
        sample: SampleBuilder,
    ) -> None:
        self._case = modes.with_settings_of(mode, case)
        self._mode, self._device, self._thorough = mode, device, thorough
        self._compiler, self._toolchains, self._rejected, self._sample = compiler, toolchains, rejected, sample
        self._variables, self._flipped = variables, flipped
        self._limits: list[dict[str, Any]] = []
        self._compiled: Compiled | None = None
        self._loop: PlainLoop | None = None
        self._described: dict[str, Any] | None = None
        self._caches: CacheWatch | None = None

    def start(self) -> Reply:
        """Does the setup that is independent of the case's code, and so does not count against its timeout."""
        exported.require_mode(self._case["backend"], self._mode)
        memory.settle_allocator()
        environment = {"torch": str(torch.__version__), "python": platform.python_version()}
        with blamed_on("infrastructure"):
            environment["device_name"] = torch.cuda.get_device_name() if self._device == "cuda" else platform.machine()
            load_compiler(self._compiler, self._device, self._toolchains)
        if self._mode != "eager" and self._case["backend"] not in exported.BACKENDS:
            self._compiled = Compiled(self._case, self._mode, self._compiler, self._sample)
            self._caches = CacheWatch() if self._compiler == "inductor" else None
        for key, value in self._case["torch_config"].items():
            configure(key, value)
        if precision := self._case["matmul_precision"]:
            torch.set_float32_matmul_precision(precision)
        self._settings = Settings(self._device, self._variables)
        gc.freeze()
        gc.enable()
        # The young generation is collected less often: compiling makes millions of objects that stay.
        gc.set_threshold(50_000)
        return {"environment": environment}

    def build(self) -> Reply:
        """Makes the model and its inputs, and runs them in eager."""
        case, sample = self._case, self._sample
        sample.set(imported={"torch": torch.__file__})
        ranges = ranges_of(case)
        with self._settings.watching_imports():
            subject = self._subject = Subject(case, self._device, self._rejected)
        for name in subject.unused_names():
            sample.note(f"No function of the case takes `{name}`, so it has no effect.")
        files = {key: relative(str(file_of(case[key]))) for key in ("model", "inputs")}
        call = self._call = subject.call_at(case["sizes"])
        sample.set(imported={"torch": torch.__file__, **files}, inputs=describe_shapes(call.inputs))
        weights = ", ".join(str(each).removeprefix("torch.") for each in weight_dtypes(subject.model))
        sample.set(weights=weights or None, arguments=plain_arguments(call.inputs, subject.call_at(call.sizes).inputs))
        target = self._target = Target(subject)
        with blamed_on("eager"):
            initial = subject.state
            self._expected: Outcome | None = call.check(target.eager)
            call.keep_initialisation(target.eager)
            if subject.state is not initial:
                self._expected = call.check(target.eager)
        sample.set(is_random=self._expected.is_random)
        call.restore()
        require_own_modules()
        target.confirm(call)
        target.require_mode(self._mode)
        is_dynamic = self._mode in modes.MARKED and case["compile"] and ranges
        self._marks = find_marks(case["sizes"], ranges, target.lengths_at) if is_dynamic else []
        self._prober = Prober(call, target, ranges, self._marks, self._mode)
        footprint = memory.footprint(self._device)
        memory.release(self._device)
        return {"footprint": footprint, "environment": self._read_settings()}

    def prepare(self) -> Reply:
        """Compiles, proves the mode, checks the outputs and warms up."""
        call, subject = self._call, self._subject
        expected, self._expected = self._expected, None
        assert expected is not None
        audit = Audit(subject, self._target.eager, self._sample)
        compiling_s = None
        if self._mode == "eager":
            self._implementation, actual = Implementation(self._target.eager), expected
        else:
            audit.match_random_numbers(expected)
            actual, compiling_s = self._compile()
            audit.compare(call, actual, expected)
        audit.record(call, actual)
        self._timer = Timer(call, self._implementation)
        if subject.replays:  # the replay is what is timed, and the calls so far only recorded it
            self._timer.warm_up()
            audit.compare(call, call.check(self._implementation.timed), expected)
        del actual, expected
        if self._compiled:
            audit.compare_step(call, self._implementation.timed)
        # A probe records a CUDA graph of its own, into the pool that the memory reading counts.
        if subject.replays:
            self._read_memory()
        if self._thorough and self._sample.shapes == "verified":
            self._prober.probe(self._implementation, audit, self._sample, bytes_held(subject.model) < _LARGE_MODEL)
        self._failed_checks = self._prober.failed_checks()
        self._sample.set(failed_checks=self._failed_checks)
        if self._thorough and self._mode in modes.BACKED:
            self._limits = self._prober.limits(self._implementation)
            self._sample.set(limits=self._limits)
        memory.release(self._device)
        self._compiles_when_made = self._implementation.compiles()
        call_s, self._step_s = self._timer.warm_up()
        if not subject.replays:
            self._read_memory()
        if compiling_s is not None:
            self._sample.set(compile_s=max(0.0, compiling_s - call_s))
        self._compiles_when_warm = self._implementation.compiles()
        return {"call_s": self._step_s}

    def turn(self, discard: int, values: int, repeat: int, cores: list[int]) -> Reply:
        return {"turn_ms": self._timer.turn(discard, values, repeat, cores)}

    def finish(self) -> Reply:
        """Takes the readings that would have disturbed the timed turns."""
        sample, calls = self._sample, self._few_calls()
        if self._implementation.compiles() > self._compiles_when_warm:
            sample.downgrade(ShapesVerdict("partial", fault("recompile", "It compiled again while it was being timed")))
        self._recompiles = self._implementation.compiles() - self._compiles_when_made
        sample.set(call_overhead_us=self._timer.call_overhead_us(), untrimmed=self._timer.untrimmed())
        if on_device := self._timer.device_ms(max(3, calls)):
            sample.set(device_ms=statistics.median(on_device))
        if self._thorough and self._mode != "eager":
            sample.set(speedup=self._timer.speedup(self._target.eager, max(2, calls)))
            self._described = self._implementation.describe()
            sample.set(program=self._described)
        return {}

    def loop(self, calls: int, budget_s: float, cores: list[int], is_last: bool) -> Reply:
        """Runs one turn of the plain loop."""
        pin_to(cores)
        self._loop = self._loop or PlainLoop(self._call, self._implementation, self._recompiles)
        self._sample.set(loop=self._loop.turn(calls, budget_s))
        if is_last:
            self._loop.end()
        return {}

    def trial(self, sizes: Sizes) -> Reply:
        """Tries the compiled program at sizes where a guard of some tree would fail."""
        tried = self._prober.trial(sizes, self._implementation)
        memory.release(self._device)
        return {"trial": tried}

    def count_recompiles(self) -> Reply:
        """Counts the plain loop's recompiles. It comes last, since it leaves graphs that the backend never compiled."""
        if self._loop:
            self._sample.set(loop=self._loop.count_recompiles())
        return {}

    def profile(self) -> Reply:
        """Profiles the operators. It follows all timing, since a GPU's profiler can leave later calls slower."""
        if (described := self._described) is not None:
            try:
                if not self._subject.replays:  # a CUDA graph's replay runs no line
                    described["launches"] = launch_times(
                        self._call, self._implementation.timed, max(5, self._few_calls())
                    )
                times = program.operator_times(self._run, self._call.restore, self._few_calls(), self._device)
                described["operators_us"] = times
            except RuntimeError as error:
                self._sample.note(f"The operators could not be profiled: {fault('run', str(error))['message']}")
            self._sample.set(program=described)
        return {}

    def shape(self, sizes: Sizes) -> Reply:
        """Times one shape of the sweep. A failure loses only that shape."""
        if self._compiled:
            lift_recompile_limits()
        try:
            with blamed_on("run"):
                timing = Timer(self._subject.call_at({**self._call.sizes, **sizes}), self._implementation).shape()
        except Failure as failure:
            if poisons(failure):
                raise
            timing = {"failure": failure.fault["message"]}
        memory.release(self._device)
        return {"shape": {"sizes": sizes, **timing}}

    def _compile(self) -> tuple[Outcome, float]:
        """Compiles. Returns the outcome at the case's sizes, and the seconds of the compile and the first call."""
        traced = self._prober.call_to_trace()
        if self._compiled:
            self._compiled.set_target(self._target, self._marks)
        if self._compiled and self._flipped:
            questions = SizeQuestions(self._compiled.recorder.names)
            questions.sizes, questions.flipped = traced.sizes, self._flipped
            questions.hear_torchs_defaults()
        implementation = self._compiled or exported.Exported(self._target, self._mode, self._marks, self._sample)
        self._implementation = implementation
        self._subject.replays = self._device == "cuda" and self._target.uses_cuda_graphs
        outcome, seconds = implementation.make(traced)
        self._sample.set(caches=self._caches.read() if self._caches else None)
        if traced is not self._call:
            traced.restore()
            before = implementation.compiles()
            outcome = self._call.check(implementation.timed)
            if implementation.compiles() > before:
                implementation.keep_newest()
                if not self._prober.may_compile_again(self._call.sizes):
                    message = f"Compiles again at {self._subject.label(self._call.sizes)}"
                    self._sample.downgrade(ShapesVerdict("partial", fault("recompile", message)))
        return outcome, seconds

    def _read_settings(self) -> dict[str, str]:
        """Adds the settings to the sample, and returns those that describe the round."""
        subject, settings = self._subject, self._settings.read()
        if changed := self._settings.changed(settings):
            listed = ", ".join(f"{name} = {each}" for name, each in changed.items())
            self._sample.note(f"The case's code sets {listed}.")
        always = ("threads", "matmul_precision", "cudnn_tf32") if self._device == "cuda" else ("threads",)
        is_asked = self._case["matmul_precision"] or "matmul_precision" in changed
        shown = {name: settings[name] for name in (*always, *["matmul_precision"] * bool(is_asked)) if name in settings}
        if subject.own_compiles:
            settings["its own torch.compile"] = "; ".join(sorted(set(map(_shown, subject.own_compiles))))[:200]
        if subject.was_built_training is not None:
            settings["mode as built"] = "train" if subject.was_built_training else "eval"
        self._sample.set(settings=settings)
        return shown

    def _few_calls(self) -> int:
        return max(1, min(15, int(0.1 / self._step_s)))

    def _read_memory(self) -> None:
        if "memory" in self._case["metrics"]:
            self._call.restore()
            optimizer = self._subject.optimizer
            held = bytes_held((self._subject.model, self._call.inputs, optimizer.state() if optimizer else ()))
            self._sample.set(memory_mb=memory.peak_mb(self._run, self._call.restore, held, self._device))

    def _run(self) -> None:
        self._call.run(self._implementation.timed)


def _shown(given: dict[str, Any]) -> str:
    """The arguments of one `torch.compile` that are not its defaults."""
    chosen = {
        name: each for name, each in given.items() if (each or name == "dynamic") and each not in (None, "inductor")
    }
    return ", ".join(f"{name}={shown_value(each)}" for name, each in sorted(chosen.items())) or "default options"
