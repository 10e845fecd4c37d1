"""Marks the dynamic lengths, and finds out from the compiled graphs whether the mode asked for was given."""

import re
from pathlib import Path
from typing import Any

import torch

from . import modes
from .dimensions import Lengths, Mark, arguments_in
from .faults import Failure, Fault, Place, chain, failure_of, fault, headline, innermost, places_in_comment, relative
from .internals import marks as marking
from .internals.names import Condition
from .internals.recorder import REFUSED_RECOMPILE, Graph, Recorder, Symbol, TraceEvent
from .sample import ShapesVerdict

_UNDECIDABLE = re.compile(r"data-dependent expression (.+?) \(unhinted")
# The last line of torch that the guard's comment names is the one that set the bound.
_NARROWED = re.compile(r"Guard failed on the same frame.*?\d+/\d+: (.+?)  # .*\((\S+\.py):(\d+) in ")


class Proof:
    def __init__(
        self, mode: str, marks: list[Mark], recorder: Recorder, parameter_names: list[str], static: Fault | None
    ) -> None:
        """`static` is set if the model has its own `dynamic=False`. No marks are added then, as they override it."""
        self._static = static
        self._mode, self._marks, self._recorder = mode, marks, recorder
        self._marked: list[tuple[Mark, torch.Tensor]] = []
        self._integers = {
            mark: marking.source_pattern(mark.slot.path, parameter_names) for mark in marks if mark.slot.dim is None
        }
        self._unseen_integers: list[Mark] = []
        self._labels: dict[str, str] = {}
        self.symbols: list[tuple[Graph, dict[str, Mark]]] = []  # each graph, with the marks of its symbols
        marking.mark_integers(sorted(set(self._integers.values())), unbacked=mode == "unbacked")
        self.has_spec = False  # a shape spec declares the sizes, so the tensors need no marks
        self._is_constrained = False

    def rely_on_marks(self) -> None:
        """Prepares to compile with no shape spec."""
        self.has_spec = False
        if self._mode == "unbacked" and not self._is_constrained:
            self._is_constrained = True
            lines = {mark.symbol: (mark.sizes[0], *mark.line) for mark in self._marks if mark.line}
            marking.constrain_unbacked({mark.symbol: (mark.min, mark.max) for mark in self._marks}, lines)

    def is_declared(self) -> bool:
        """Whether the call was one graph, and every marked length that entered it is unbacked."""
        graphs = self._recorder.graphs
        if len(graphs) != 1 or len(self._recorder.frames()) != 1:
            return False
        tensors, integers = graphs[0].tensors, graphs[0].integers
        symbols = [tensors[id(t)][mark.slot.dim or 0] for mark, t in self._marked if id(t) in tensors]
        for pattern in self._integers.values():
            if not (found := [symbol for source, symbol in integers.items() if re.match(pattern, source)]):
                return False
            symbols += found
        return bool(symbols) and all(symbol.kind == "unbacked" for symbol in symbols)

    def mark(self, call: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Marks the arguments as they enter the compiled code, since any copy before that would lose the marks."""
        arguments = arguments_in(args, kwargs)
        for mark in self._marks:
            tensor, dim = arguments.get(mark.slot.path), mark.slot.dim
            if mark.slot.call != call or dim is None or tensor is None:
                continue
            self._marked.append((mark, tensor))
            self._recorder.names.name_tensor(tensor, dim, self._named(mark, tensor.shape[dim]))
            if self.has_spec:
                continue
            if self._mode == "unbacked":
                marking.mark_unbacked(tensor, dim, mark.symbol, mark.min, mark.max)
            elif not self._static:
                marking.mark_backed(tensor, dim)

    def integers(self, lengths: Lengths) -> dict[str, Any]:
        """The integer arguments that are sizes, in the case's names, by the pattern of Dynamo's name for each."""
        return {pattern: self._named(mark, lengths.get(mark.slot, 1)) for mark, pattern in self._integers.items()}

    def _named(self, mark: Mark, length: int) -> Any:
        names, slot = self._recorder.names, mark.slot
        label = slot.path if slot.dim is None else f"{slot.path}.shape[{slot.dim}]"
        expression = names.of_length(self._labels.setdefault(mark.symbol, label), mark.sizes, mark.line, length)
        names.marks[Condition(expression, names).text] = mark.symbol, mark.min, mark.max
        return expression

    def read_graphs(self, all_dynamic: bool) -> ShapesVerdict:
        """Decides from the graphs whether the mode was achieved. `all_dynamic` is the case's own `dynamic=True`."""
        try:
            self.symbols = [(graph, self._marks_of(graph)) for graph in self._recorder.graphs]
            return self._read_graphs(all_dynamic)
        finally:
            self.release_tensors()

    def release_tensors(self) -> None:
        self._marked.clear()
        self._recorder.release_inputs()

    def _marks_of(self, graph: Graph) -> dict[str, Mark]:
        found = {graph.tensors[id(t)][m.slot.dim or 0].text: m for m, t in self._marked if id(t) in graph.tensors}
        for mark, pattern in self._integers.items():
            found |= {symbol.text: mark for source, symbol in graph.integers.items() if re.match(pattern, source)}
        return found

    def _read_graphs(self, all_dynamic: bool) -> ShapesVerdict:
        graphs, breaks = self._recorder.graphs, self.breaks()
        hidden = next((each for each in breaks if each["cause"] == "data_dependent"), None)
        if hidden and self._mode == "unbacked" and self._marks:
            self._skip_if_about_an_integer(hidden)
            return ShapesVerdict("partial" if graphs else "eager", hidden)
        if not graphs:
            return ShapesVerdict("eager", breaks[0] if breaks else fault("compile", "torch.compile captured no graph"))
        if not self._marks:
            return ShapesVerdict(None)
        lengths = [
            (mark, graph.tensors[id(tensor)][mark.slot.dim or 0])
            for graph in graphs
            for mark, tensor in self._marked
            if id(tensor) in graph.tensors
        ]
        for mark, symbol in lengths:
            if self._mode in modes.BACKED and symbol.kind == "unbacked":
                message = f"The case's own code makes {_name(mark)} unbacked ({mark.slot}), so it has no backed mode"
                raise Failure(fault("skip", message), "skipped")
        for mark, symbol in lengths:
            if symbol.kind == "constant":
                found = pinned(mark, symbol.text, symbol.pinned_at)
                return ShapesVerdict("specialized", self._static) if self._static and not symbol.pinned_at else found
        lengths += self._read_integers()
        for mark, symbol in lengths:
            if self._mode == "unbacked" and symbol.kind == "backed":
                return became_backed(mark)
        later = [symbol.kind for graph in graphs for each in graph.tensors.values() for symbol in each]
        if breaks and self._mode == "unbacked" and "backed" in later and not all_dynamic:
            return ShapesVerdict("partial", _reworded(breaks[0], "Sizes are backed after a graph break"))
        missed = {name for mark in self._marks for name in mark.sizes} - {n for mark, _ in lengths for n in mark.sizes}
        for mark in self._unseen_integers:
            if missed.intersection(mark.sizes):
                raise _skip(mark, "it reached no graph as a symbol")
        if missed and not (breaks and self._mode in later):
            message = f"`{min(missed)}` is a symbol in no compiled graph"
            return ShapesVerdict("partial", _reworded(breaks[0], message) if breaks else fault("specialized", message))
        return ShapesVerdict("verified")

    def _read_integers(self) -> list[tuple[Mark, Symbol]]:
        found = []
        for mark, pattern in self._integers.items():
            inputs = [item for graph in self._recorder.graphs for item in graph.integers.items()]
            symbols = [symbol for source, symbol in inputs if re.match(pattern, source)]
            if not symbols:
                self._unseen_integers.append(mark)
            for symbol in symbols:
                if symbol.kind == "constant":
                    raise _skip(mark, "the model needs its value", symbol.pinned_at)
                found.append((mark, symbol))
        return found

    def _skip_if_about_an_integer(self, undecided: Fault) -> None:
        """Skips the cell if the guard is on an integer argument, which torch cannot tie to an unbacked length."""
        for event in self._recorder.undecidable:
            for mark, pattern in self._integers.items():
                if event.text == undecided["expression"] and any(re.match(pattern, each) for each in event.sources):
                    raise _skip(mark, f"unbacked, it leaves {event.named or event.text} undecided", event.place)

    def breaks(self) -> list[Fault]:
        """The graph breaks, one for each source line, though Dynamo reports one again in every enclosing frame."""
        found: dict[object, Fault] = {}
        for event in self._recorder.breaks():
            undecided = self._undecided(event.text)
            place = undecided.place if undecided else event.place
            if undecided or place not in found:
                found[place] = _data_dependent(undecided) if undecided else fault("graph_break", event.text, place)
        return list(found.values())

    def failure(self, error: BaseException) -> Failure:
        """Classifies an error that the compiling call raised."""
        self._recorder.require_intact()
        failure = failure_of(error, "compile")
        if failure.fault["cause"] != "compile":
            return failure
        kinds = {kind.__name__ for each in chain(error) for kind in type(each).__mro__}
        if undecided := self._undecided("\n".join(map(str, chain(error)))):
            failure.fault.update(_data_dependent(undecided))
            self._skip_if_about_an_integer(failure.fault)
        elif narrowed := _NARROWED.search(str(error)):
            message = f"torch narrowed a size until the example itself fails the guard {narrowed[1]}"
            place = str(Path(torch.__file__).parent / narrowed[2]), int(narrowed[3])
            failure.fault.update(fault("specialized", message, place))
        elif "ConstraintViolationError" in kinds:
            failure.fault["cause"] = "specialized"
        elif "Unsupported" in kinds:
            failure.fault["cause"] = "graph_break"
        elif self._recorder.graphs and not kinds & {"TorchDynamoException", "InductorError"}:
            failure.fault["cause"] = "run"
        return failure

    def refusal(self, error: BaseException, where: str) -> ShapesVerdict:
        """The verdict for compiled code that raised at a size that eager accepts."""
        if REFUSED_RECOMPILE not in str(error):
            return fails_at(error, where)
        recompile = recompile_fault(str(error), f"Compiles again at {where}")
        sources = marking.sources_in(recompile.get("expression") or "")
        for mark in self._unseen_integers:
            if any(re.match(self._integers[mark], source) for source in sources):
                raise _skip(mark, "torch compiles again for each value")
        return ShapesVerdict("partial", self._blamed_on_break(recompile))

    def _blamed_on_break(self, recompile: Fault) -> Fault:
        """A guard on what a graph break left has no line of its own, so the break stands for it."""
        resumed = re.search(r"function name: 'torch_dynamo_resume_in_\w+_at_(\d+)'", recompile["log"])
        breaks = (
            each for each in self._recorder.breaks() if resumed and each.place and each.place[1] == int(resumed[1])
        )
        if recompile.get("file") or (event := next(breaks, None)) is None:
            return recompile
        message = f"{recompile['message'].partition(':')[0]}, after a graph break: {headline(event.text)}"
        if setting := re.search(r"torch\._dynamo\.config\.(capture_\w+) = True", event.text):
            message += f". `torch_config: {{dynamo.{setting[1]}: true}}` captures it"
        return fault("recompile", message, event.place, log=recompile["log"])

    def _undecided(self, text: str) -> TraceEvent | None:
        """The data-dependent error that the text names. torch also raises and catches others, which do not count."""
        named = _UNDECIDABLE.search(text)
        if named is None:
            return None
        matching = [event for event in self._recorder.undecidable if event.text == named[1]]
        quoted = [
            each for each in matching if each.place and f'{relative(each.place[0])}", line {each.place[1]}' in text
        ]
        return (quoted or matching or [TraceEvent(named[1], None)])[0]


def pinned(mark: Mark, constant: str, place: Place | None = None) -> ShapesVerdict:
    message = f"{_name(mark)} was pinned to the constant {constant} ({mark.slot})"
    return ShapesVerdict("specialized", fault("specialized", message, place))


def became_backed(mark: Mark) -> ShapesVerdict:
    return ShapesVerdict("backed", fault("specialized", f"{_name(mark)} became a backed symbol ({mark.slot})"))


def export_failure(error: BaseException) -> Failure:
    """Classifies an error of `torch.export`, or of the compiler that follows it."""
    failure = failure_of(error, "compile")
    if failure.fault["cause"] == "compile" and (named := _UNDECIDABLE.search("\n".join(map(str, chain(error))))):
        failure.fault.update(_data_dependent(TraceEvent(named[1], None)))
    return failure


def fails_at(error: BaseException, where: str) -> ShapesVerdict:
    return ShapesVerdict("partial", _reworded(failure_of(error, "run").fault, f"Fails at {where}, which eager accepts"))


def recompile_fault(text: str, lead: str = "It compiles again") -> Fault:
    """Parses torch's recompile message into a fault with the failed guard and its source line."""
    guard = re.search(r"^\s*(?:- )?\d+/\d+\S*: (.+)", text, re.M)
    expression, _, comment = (each.strip() for each in guard[1].partition("  # ")) if guard else ("", "", "")
    message = lead + (f": the guard {expression} fails" if guard else "")
    return fault("recompile", message, innermost(places_in_comment(comment)), expression=expression or None, log=text)


def _name(mark: Mark) -> str:
    return " and ".join(f"`{name}`" for name in mark.sizes)


def _reworded(cause: Fault, lead: str) -> Fault:
    return {**cause, "message": f"{lead}: {cause['message']}"}


def _data_dependent(event: TraceEvent) -> Fault:
    message = f"Could not guard on the data-dependent expression {event.text}"
    found = fault("data_dependent", message, event.place, expression=event.text, condition=event.named)
    return {**found, "reached": event.reached}


def _skip(mark: Mark, reason: str, place: Place | None = None) -> Failure:
    message = (
        f"The integer argument {mark.slot} follows {_name(mark)} and cannot be symbolic: {reason}. "
        "Read the size from a tensor instead."
    )
    return Failure(fault("skip", message, place, key="inputs"), "skipped")
