"""Records what the compiler did: its graphs, their symbols, and its graph breaks."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from ..faults import Failure, Place, innermost, is_in_torch, places, places_in_text
from .access import around, hide_hooks, hook, hooked, private, required
from .guards import Guard, guards_of
from .names import SizeNames
from .provenance import comment_launches

# torch's error under the stance `fail_on_recompile` has these words.
REFUSED_RECOMPILE = "fail_on_recompile"
_SHAPES = "torch.fx.experimental.symbolic_shapes"


@dataclass(frozen=True)
class Symbol:
    """What became of one length in one graph: `constant`, `backed` or `unbacked`."""

    kind: str
    text: str
    pinned_at: Place | None = None


@dataclass
class Graph:
    """The inputs of one compiled graph: tensors by their `id`, integers by their source's name."""

    tensors: dict[int, list[Symbol]] = field(default_factory=dict)
    integers: dict[str, Symbol] = field(default_factory=dict)
    shape_env: Any = None

    def guards(self) -> list[Guard]:
        return guards_of(self.shape_env)


@dataclass(frozen=True)
class TraceEvent:
    """A graph break with its reason, or a data-dependent error with its expression."""

    text: str
    place: Place | None
    sources: tuple[str, ...] = ()  # the integer arguments in the expression
    reached: int | None = None  # how many operations had been traced
    named: str | None = None  # the expression in the case's own names
    stack: tuple[Place, ...] = ()


class Recorder:
    """Watches the compiler. It changes no graph and no cache key, and its own errors never reach the compiler."""

    def __init__(self, compiler: str) -> None:
        self.graphs: list[Graph] = []
        self.sources: list[str] = []
        self.undecidable: list[TraceEvent] = []
        self.skips_backend = False
        self.names = SizeNames()
        self.on_source: Callable[[str], None] = lambda _: None
        self._pins: dict[tuple[int, str], Place | None] = {}
        self._inputs: list[torch.Tensor] = []
        self._broken: Failure | None = None
        self._forgotten_frames = 0
        self.graphs_apart = 0
        self._is_apart = False
        self._frames_apart: dict[int, Any] = {}
        self._watches_frames = False
        self._failed_guards: list[str] = []  # of the last recompile, one for each graph that the frame had
        around(private("torch._dynamo.convert_frame"), "get_and_maybe_log_recompilation_reasons", self._on_recompile)
        hook("torch._dynamo.output_graph", "OutputGraph.call_user_compiler", self._on_graph)
        hook(_SHAPES, "ShapeEnv._make_data_dependent_error", self._on_undecidable)
        hook(_SHAPES, "ShapeEnv._update_var_to_range", self._on_narrowing)
        hide_hooks()
        required("torch._dynamo.utils", "set_compilation_metrics_limit")(10_000)
        self._read_metrics = required("torch._dynamo.utils", "get_compilation_metrics")
        if compiler == "inductor" and (lowering := private("torch._inductor.graph", "GraphLowering")):
            lowering.save_output_code = self._on_source
            comment_launches()

    def require_intact(self) -> None:
        """Raises the first error that a hook met."""
        if self._broken:
            raise self._broken

    def forget(self) -> None:
        """Drops all that was compiled so far, from the compiler too."""
        if self.frames():
            torch.compiler.reset()
        self._forgotten_frames += len(self.frames())
        for record in (self.graphs, self.sources, self.undecidable, self._pins, self._inputs):
            record.clear()

    def frames(self) -> list[Any]:
        """One record for each time that Dynamo tried to compile a frame."""
        with hooked("CompilationMetrics.co_name"):
            own = [each for each in self._read_metrics() if each.co_name and id(each) not in self._frames_apart]
        return own[self._forgotten_frames :]

    @contextmanager
    def apart(self) -> Iterator[None]:
        """A context for compiled code that is not the model's. Its graphs, frames and breaks are not recorded."""
        if not self._watches_frames:
            self._watches_frames = True
            hook("torch._dynamo.convert_frame", "_compile", self._on_frame)
        self._is_apart = True
        try:
            yield
        finally:
            self._is_apart = False

    def last_recompile_reason(self) -> str:
        """torch's message about the last guard that failed, with its source line.

        Each of a frame's graphs fails a guard. One that was compiled for a single size says the least.
        """
        reasons = (getattr(frame, "recompile_reason", None) for frame in reversed(self.frames()))
        first = next(filter(None, reasons), "")
        others = self._failed_guards if first in self._failed_guards else ()
        return next((each for each in others if "size mismatch at index" not in each), first)

    def guards(self, since: int) -> int | None:
        counts = [getattr(frame, "guard_count", None) for frame in self.frames()[since:]]
        return sum(filter(None, counts)) or None

    def cudagraph_skips(self) -> int | None:
        counters = private("torch._dynamo.utils", "counters")
        return None if counters is None else int(counters["inductor"]["cudagraph_skips"])

    def breaks(self) -> list[TraceEvent]:
        """Each place where tracing stopped. torch's own counter misses branches and frames that it gave up."""
        with hooked("graph_break_reasons"):
            reasons = required("torch._dynamo.utils", "graph_break_reasons")
            stacks = [(str(each.reason), tuple(places(each.user_stack))) for each in reasons]
            events = [TraceEvent(text, innermost(stack), stack=stack) for text, stack in stacks]
        with hooked("CompilationMetrics"):
            for frame in self.frames():
                at = [(frame.fail_user_frame_filename or "", frame.fail_user_frame_lineno or 0)]
                text = frame.fail_reason or frame.fail_type
                if frame.fail_type:
                    events.append(TraceEvent(text, innermost([*places_in_text(text), *at])))
        return events

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            with hooked(name):
                yield
        except Failure as failure:
            self._broken = self._broken or failure

    def _on_recompile(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        reasons = original(*args, **kwargs)
        if not self._is_apart and isinstance(reasons, list):
            self._failed_guards = reasons
        return reasons

    def _on_frame(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_apart:
            return original(*args, **kwargs)
        reasons = required("torch._dynamo.utils", "graph_break_reasons")
        frames, breaks = len(self._read_metrics()), len(reasons)
        try:
            return original(*args, **kwargs)
        finally:
            self._frames_apart.update({id(each): each for each in self._read_metrics()[frames:]})
            del reasons[breaks:]

    def _on_graph(self, original: Any, output: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        if self.skips_backend:
            return module.forward
        compiled = original(output, module, *args, **kwargs)
        if self._is_apart:
            self.graphs_apart += 1
            return compiled
        graph = Graph()
        with self._reading("OutputGraph"):
            graph.shape_env = output.shape_env
            fakes = {each.source: each.fake for each in output.tracked_fakes}
            for tensor, context in output.tracing_context.tensor_to_context.items():
                fake = fakes.get(context.tensor_source)
                if isinstance(fake, torch.Tensor) and not fake.is_nested:
                    self._inputs.append(tensor)  # kept alive, so that its id stays its own
                    graph.tensors[id(tensor)] = [self._symbol(length) for length in fake.shape]
            for source, fake in fakes.items():
                if isinstance(fake, torch.SymInt):
                    graph.integers[_name(source)] = self._symbol(fake)
        self.graphs.append(graph)
        return compiled

    def release_inputs(self) -> None:
        self._inputs.clear()
        self.names.release_tensors()

    def _on_source(self, code: str) -> None:
        self.sources.append(code)
        self.on_source(code)

    def _symbol(self, length: Any) -> Symbol:
        if isinstance(length, int):
            return Symbol("constant", str(length))
        shape_env, expression = length.node.shape_env, length.node.expr
        bounds = shape_env.bound_sympy(expression)
        if bounds.lower == bounds.upper:
            pins = [place for (owner, _), place in self._pins.items() if owner == id(shape_env)]
            own = self._pins.get((id(shape_env), str(length.node._expr)))
            return Symbol("constant", str(bounds.lower), own or next(iter(pins), None))
        is_unbacked = any(shape_env.is_unbacked_symint(each) for each in expression.free_symbols)
        return Symbol("unbacked" if is_unbacked else "backed", str(expression))

    def _on_narrowing(self, original: Any, shape_env: Any, symbol: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(shape_env, symbol, *args, **kwargs)
        with self._reading("ShapeEnv.var_to_range"):
            bounds = shape_env.var_to_range.get(symbol)
            if bounds is not None and bounds.lower == bounds.upper:
                self._pins.setdefault((id(shape_env), str(symbol)), _line_being_traced())
        return result

    def _on_undecidable(self, original: Any, shape_env: Any, expression: Any, *args: Any, **kwargs: Any) -> Any:
        with self._reading("ShapeEnv.tracked_fakes"):
            asker = [each for each in places(traceback.extract_stack()) if "/torch/fx/experimental/" not in each[0]]
            in_torch = [each for each in asker if is_in_torch(each[0]) and not each[0].endswith("torch/__init__.py")]
            inputs = [each for each in shape_env.tracked_fakes or () if type(each.fake) is torch.SymInt]
            sources = tuple(_name(each.source) for each in inputs if each.fake.node._expr in expression.free_symbols)
            place = _line_being_traced() or innermost(in_torch)
            named = self.names.text(shape_env, expression)
            self.undecidable.append(TraceEvent(str(expression), place, sources, _operations_traced(), named))
        return original(shape_env, expression, *args, **kwargs)


def _operations_traced() -> int | None:
    with suppress(AttributeError):  # also when Dynamo is not tracing
        tracer = private("torch._dynamo.symbolic_convert", "InstructionTranslator").current_tx()
        return sum(node.op.startswith("call") for node in tracer.output.graph.nodes)
    return None


def _name(source: Any) -> str:
    return str(source.name() if callable(source.name) else source.name)


def _line_being_traced() -> Place | None:
    """The model's source line that is being compiled, from Dynamo or else from the current FX node."""
    context = private("torch._guards", "TracingContext")
    if context and (place := innermost(places(context.extract_stack()))):
        return place
    current = private("torch.fx.traceback", "get_current_meta")
    return innermost(places_in_text((current and current().get("stack_trace")) or ""))
