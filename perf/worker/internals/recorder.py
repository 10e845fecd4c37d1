"""What the compiler did: its graphs, their symbols, and where tracing stopped."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from ..faults import Place, innermost, places, places_in_text
from .access import around, private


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


@dataclass(frozen=True)
class Event:
    """A graph break with its reason, or a data-dependent error with its expression."""

    text: str
    place: Place | None
    sources: tuple[str, ...] = ()  # the integer arguments in the expression


class Recorder:
    """Watches the compiler. It changes no graph and no cache key."""

    def __init__(self, compiler: str) -> None:
        self.graphs: list[Graph] = []
        self.sources: list[str] = []
        self.undecidable: list[Event] = []
        self._pins: dict[tuple[int, str], Place | None] = {}
        self._inputs: list[torch.Tensor] = []
        shape_env = private("torch.fx.experimental.symbolic_shapes", "ShapeEnv")
        around(private("torch._dynamo.output_graph", "OutputGraph"), "call_user_compiler", self._on_graph)
        around(shape_env, "_make_data_dependent_error", self._on_undecidable)
        around(shape_env, "_update_var_to_range", self._on_narrowing)
        if keep := private("torch._dynamo.utils", "set_compilation_metrics_limit"):
            keep(10_000)
        if compiler == "inductor" and (lowering := private("torch._inductor.graph", "GraphLowering")):
            lowering.save_output_code = self.sources.append

    def frames(self) -> list[Any]:
        """One record for each time that Dynamo tried to compile a frame."""
        read = private("torch._dynamo.utils", "get_compilation_metrics")
        return [each for each in read() if getattr(each, "co_name", None)] if read else []

    def guards(self, since: int) -> int | None:
        counts = [getattr(frame, "guard_count", None) for frame in self.frames()[since:]]
        return sum(filter(None, counts)) or None

    def cudagraph_skips(self) -> int | None:
        counters = private("torch._dynamo.utils", "counters")
        return None if counters is None else int(counters["inductor"]["cudagraph_skips"])

    def breaks(self) -> list[Event] | None:
        """Each place where tracing stopped. torch's own counter misses branches and frames that it gave up."""
        reasons = private("torch._dynamo.utils", "graph_break_reasons")
        if reasons is None:
            return None
        events = [Event(str(each.reason), innermost(places(each.user_stack))) for each in reasons]
        for frame in self.frames():
            if frame.fail_type:
                at = [(frame.fail_user_frame_filename or "", frame.fail_user_frame_lineno or 0)]
                text = frame.fail_reason or frame.fail_type
                events.append(Event(text, innermost([*places_in_text(text), *at])))
        return events

    def _on_graph(self, original: Any, output: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = original(output, *args, **kwargs)
        graph = Graph()
        with suppress(AttributeError):  # with nothing read, the proof fails
            fakes = {each.source: each.fake for each in output.tracked_fakes}
            for tensor, context in output.tracing_context.tensor_to_context.items():
                if isinstance(fake := fakes.get(context.tensor_source), torch.Tensor) and not fake.is_nested:
                    self._inputs.append(tensor)  # kept alive, so that its id stays its own
                    graph.tensors[id(tensor)] = [self._symbol(length) for length in fake.shape]
            for source, fake in fakes.items():
                if isinstance(fake, torch.SymInt):
                    graph.integers[_name(source)] = self._symbol(fake)
        self.graphs.append(graph)
        return compiled

    def release_inputs(self) -> None:
        self._inputs.clear()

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
        bounds = shape_env.var_to_range.get(symbol)
        if bounds is not None and bounds.lower == bounds.upper:
            self._pins.setdefault((id(shape_env), str(symbol)), _line_being_traced())
        return result

    def _on_undecidable(self, original: Any, shape_env: Any, expression: Any, *args: Any, **kwargs: Any) -> Any:
        asker = [each for each in places(traceback.extract_stack()) if "/torch/fx/experimental/" not in each[0]]
        in_torch = [each for each in asker if "/torch/" in each[0] and not each[0].endswith("torch/__init__.py")]
        inputs = [each for each in getattr(shape_env, "tracked_fakes", None) or () if type(each.fake) is torch.SymInt]
        sources = tuple(_name(each.source) for each in inputs if each.fake.node._expr in expression.free_symbols)
        self.undecidable.append(Event(str(expression), _line_being_traced() or innermost(in_torch), sources))
        return original(shape_env, expression, *args, **kwargs)


def _name(source: Any) -> str:
    return str(source.name() if callable(source.name) else source.name)


def _line_being_traced() -> Place | None:
    """Dynamo knows the model's line. After Dynamo, the node that is being worked on does."""
    context = private("torch._guards", "TracingContext")
    if context and (place := innermost(places(context.extract_stack()))):
        return place
    current = private("torch.fx.traceback", "get_current_meta")
    return innermost(places_in_text((current and current().get("stack_trace")) or ""))
