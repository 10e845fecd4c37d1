"""Lists all that keeps a case from compiling in a mode, by tracing it with the questions answered for it."""

import linecache
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from .compiled import Compiled, lift_recompile_limits
from .dimensions import Mark, Range
from .faults import (
    Place,
    failure_of,
    headline,
    innermost,
    is_in_torch,
    places_in_text,
    real_places,
    relative,
    source_line,
)
from .internals.access import configure_for_harness
from .internals.dry_compile import DryCompiler
from .internals.names import Condition
from .internals.questions import SizeQuestion, SizeQuestions
from .sides import Sides
from .subject import Call, Outcome, Sizes
from .target import Target
from .tensors import walk

_MAX_FAR_SIDES = 8
_MAX_OBSTACLES = 100
_MOST_AT_ONE_LINE = 4
_MAX_CALLERS = 8
# Far bounds, such as for 32-bit indexing, are no obstacle unless the model's own code has them.
_COMPILER_REACH = 64
_VALUE_BRANCH = re.compile("generic_jump|Data-dependent (branching|jump)")
_RAISED = re.compile(r"Observed exception|\w+Error when making fake tensor call")


@dataclass
class _Pass:
    """One trace of the case, with answers from `sizes`."""

    sizes: Sizes
    is_first: bool
    answers: list[tuple[Condition, Any]] = field(default_factory=list)
    breaks: list[Place | None] = field(default_factory=list)
    pinned: set[str] = field(default_factory=set)  # sizes that operators will now meet as constants
    has_raised: bool = False  # what it meets after that would never be met in a real call


class Survey:
    def __init__(
        self,
        compiled: Compiled,
        target: Target,
        model: Any,
        marks: list[Mark],
        ranges: dict[str, Range],
        mode: str,
        least_length: int,
        eager_accepts: Callable[[Sizes], bool],
    ) -> None:
        self.sightings: dict[object, dict[str, Any]] = {}
        self.branches: dict[object, dict[str, Any]] = {}
        self.specialized: set[str] = set()  # sizes whose value the model needs, as for a loop
        self.decisions: dict[str, dict[str, Any]] = {}
        self._compiled, self._target, self._marks, self._ranges = compiled, target, marks, ranges
        self._model, self._mode, self._eager_accepts = model, mode, eager_accepts
        self._least = least_length
        self._names = compiled.recorder.names
        self.questions = SizeQuestions(self._names, self._on_question)
        self._dry = DryCompiler(self._names, mode == "unbacked", self._on_error)
        self._far_sides: list[Sizes] = []
        self._doubtful: dict[object, list[Sizes]] = {}
        self._pass = _Pass({}, True)
        self._is_traced = False
        compiled.set_target(target, marks)
        lift_recompile_limits()

    def run(self, call: Call, generates_code: bool) -> None:
        """Traces along the example's path, and then behind each branch that it did not take."""
        self.trace(call, call.sizes, generates_code)
        tried = [call.sizes]
        while self._mode == "unbacked" and len(tried) <= _MAX_FAR_SIDES:
            if (sizes := next((each for each in self._far_sides if each not in tried), None)) is None:
                break
            tried.append(sizes)
            self.trace(call, sizes, generates_code=False)
        # A model may refuse a size itself. Only one that it accepts is lost to the compiler.
        for key, far in self._doubtful.items():
            if not any(map(self._eager_accepts, far)):
                self.sightings.pop(key, None)

    def trace(self, call: Call, sizes: Sizes, generates_code: bool, flipped: Collection[str] = ()) -> Outcome | None:
        """Traces the call as if it had these sizes, and runs the graphs. None if that raised."""
        self._pass = _Pass(sizes, is_first=sizes == call.sizes)
        self._compiled.recorder.forget()
        self._names.release_tensors()
        self._dry.forget()
        self._dry.generates_code, self.questions.sizes, self.questions.flipped = generates_code, sizes, flipped
        self._dry.integers = self._compiled.integers_at(call)
        self._is_traced = sizes == call.sizes
        outcome = None
        try:
            outcome = call.check(self._compiled.for_tracing(call))
        except Exception as error:
            if self._pass.is_first:  # on a far side, the graph has just been run at sizes that it is not for
                self._on_error(error)
        self._note_breaks()
        call.restore()
        return outcome

    def outcome_of(self, call: Call) -> Outcome:
        """The outcome of the traced graphs, run by eager's kernels. They are traced again if an answer changes."""
        if not self._is_traced or self._pass.answers or self._pass.breaks:
            self.trace(call, call.sizes, generates_code=False)
        self.questions.sizes = self._names.traced = call.sizes
        return call.check(self._compiled.timed)

    @property
    def code(self) -> list[str]:
        return self._dry.code

    def _on_question(self, question: SizeQuestion) -> None:
        self._note_breaks()
        if question.kind == "default":
            self._on_default(question)
        elif question.condition is None:
            self._add("data_dependent", question, None)
        elif (key := _key(question)) not in self.sightings:
            self._on_condition(key, question, question.condition)
        if question.kind == "undecided" and question.condition:
            self._pass.answers.append((question.condition, question.answer))
            self._pass.pinned.update(question.condition.sizes if question.condition.is_number else ())

    def _on_condition(self, key: object, question: SizeQuestion, condition: Condition) -> None:
        is_own, is_after_break = question.site.is_models_own, bool(self._pass.breaks or self._dry.graphs)
        place = innermost(question.site.stack)
        here = [each["obstacle"]["kind"] for each in self.sightings.values() if each.get("place") == place]
        is_pinned_here = "specialized" in here and self._pass.pinned.issuperset(condition.sizes)
        if is_pinned_here or len(here) >= _MOST_AT_ONE_LINE:  # as in a loop
            return
        sides = self._sides(condition)
        is_stray = (is_after_break or not self._pass.is_first) and (sides.is_example_only or not sides.far)
        if not (is_own or condition.is_number) and (is_stray or self._pass.pinned.intersection(condition.sizes)):
            return  # it follows from an obstacle that is listed
        if question.kind == "undecided":
            self._add("specialized" if condition.is_number else "data_dependent", question, sides)
            if is_own and sides.far and not condition.is_number:
                self._far_sides.append(sides.far[0])
        elif far := [each for each in sides.far[:2] if is_own or self._is_within_reach(each)]:
            self._add("specialized" if sides.is_example_only else "guard", question, sides)
            self._doubtful[key] = far

    def _on_default(self, question: SizeQuestion) -> None:
        condition, site = question.condition, question.site
        if condition and site.is_models_own and (key := _key(question)) not in self.branches:
            self.branches[key] = self._branch(self._sides(condition), innermost(site.stack))
        differs = not (condition and site.is_models_own) or condition.at(self._pass.sizes) != question.answer
        if differs and self._pass.is_first and not self.questions.flipped:
            place = {**_located(site.stack), "asked_at": None if site.is_models_own else source_line(site.in_torch)}
            new = {"name": question.decision, "expression": question.text[:300], "answer": question.answer, **place}
            known = self.decisions.setdefault(question.decision, {**new, "count": 0})
            known["count"] += 1

    def _on_error(self, error: BaseException) -> None:
        failure = failure_of(error, "compile")
        if failure.status != "error" or failure.fault["cause"] == "infrastructure":
            raise failure
        is_listed = any(each["obstacle"]["kind"] == "data_dependent" for each in self.sightings.values())
        if not (is_listed and "data-dependent" in failure.fault["message"]) and not self._pass.pinned:
            located = {name: failure.fault.get(name) for name in ("file", "line", "source")}
            obstacle = {"kind": "error", "message": failure.fault["message"], **located}
            self.sightings.setdefault("error", {"obstacle": obstacle, "log": failure.fault["log"], "in_backend": True})

    def _note_breaks(self) -> None:
        """Adds the graph breaks since the last look, and the sizes that went through them."""
        undecided = {each["place"] for each in self.sightings.values() if each.get("place") and not each.get("near")}
        for event in self._compiled.recorder.breaks():
            if event.place in self._pass.breaks:
                continue
            self._pass.breaks.append(event.place)
            is_listed = event.place in undecided and "data-dependent expression" in event.text
            # A far side may raise, by design or because it is run at the example's sizes.
            self._pass.has_raised |= not self._pass.is_first and (not event.place or bool(_RAISED.match(event.text)))
            if not is_listed:
                stack = event.stack or (*places_in_text(event.text), *filter(None, [event.place]))
                tests_values = bool(_VALUE_BRANCH.match(event.text))
                message = "Data-dependent branching, on a tensor's value" if tests_values else headline(event.text)
                obstacle = {"kind": "graph_break", "message": message, **_located(real_places(stack))}
                self._put(
                    ("graph_break", event.place), obstacle, stack, log=event.text[:4000], tests_values=tests_values
                )
        entered = (name for each in self._names.entered for name in self._dry.carried.get(each, ()))
        for name in entered if self._mode == "unbacked" and self._pass.is_first and self._pass.breaks else ():
            stack = tuple(filter(None, self._pass.breaks[:1]))
            self._put(("backed", name), {"kind": "backed", "expression": name, **_located(stack)}, stack)

    def _add(self, kind: str, question: SizeQuestion, sides: Sides | None) -> None:
        site, text = question.site, question.text
        self.specialized.update(question.condition.sizes if question.condition and kind == "specialized" else ())
        if kind == "guard" and question.answer is False and question.condition:
            text = question.condition.opposite
        obstacle = {"kind": kind, "expression": text[:300], "operator": site.operator, **_located(site.stack)}
        obstacle["asked_at"] = source_line(site.in_torch)
        details: dict[str, Any] = {"in_backend": site.in_backend, "is_branch": site.is_models_own}
        details["tests_values"] = question.condition is None
        if sides:
            details |= self._branch(sides, innermost(site.stack))
            details |= {"answer": bool(question.answer), "bounds": sides.bounds()}
        self._put(_key(question), obstacle, site.stack, **details)

    def _put(self, key: object, obstacle: dict[str, Any], stack: Collection[Place], **details: Any) -> None:
        if len(self.sightings) < _MAX_OBSTACLES and not self._pass.has_raised:
            behind = {} if self._pass.is_first else self._dynamic(self._pass.sizes)
            found = {**details, "obstacle": {**obstacle, "only_at": behind}, "place": innermost(stack), "stack": stack}
            self.sightings.setdefault(key, found)

    def _branch(self, sides: Sides, place: Place | None) -> dict[str, Any]:
        """Where a branch is, and the sizes that stand for each of its sides."""
        constants = self._constants_after(place) if place else []
        near, far = ([self._dynamic(each) for each in sides.to_check(s, constants)] for s in (sides.near, sides.far))
        return {"file": place and relative(place[0]), "line": place and place[1], "near": near, "far": far}

    def _constants_after(self, place: Place) -> list[int]:
        """The largest integers in the next lines: written out, or the values of the model's attributes named there."""
        text = "".join(linecache.getlines(place[0])[place[1] - 1 : place[1] + 12])
        written = {int(each) for each in re.findall(r"(?<![\w.])\d{1,6}(?![\w.])", text)}
        words = set(re.findall(r"\w+", text))
        integers = ((path, each) for path, each in walk(self._model, "model") if type(each) is int)
        return sorted(written | {each for path, each in integers if path.rpartition(".")[2] in words})[-4:]

    def _sides(self, condition: Condition) -> Sides:
        taken = [(each, answer) for each, answer in self._pass.answers if not each.is_number]

        def is_reached(sizes: Sizes) -> bool:
            return self._pass.is_first or all(each.at(sizes) == answer for each, answer in taken)

        return Sides(condition, self._pass.sizes, self._ranges, self._least, is_reached)

    def _is_within_reach(self, sizes: Sizes) -> bool:
        limits = {name: each.max or _COMPILER_REACH * self._pass.sizes[name] for name, each in self._ranges.items()}
        return all(sizes[name] <= limit for name, limit in limits.items())

    def _dynamic(self, sizes: Sizes) -> Sizes:
        return {name: sizes[name] for name in self._ranges}


def allow_graph_breaks(case: dict[str, Any]) -> None:
    """Turns `fullgraph` off, to see past a break, but keeps the tracing of tensors' values that it implies."""
    if case["compile"]["fullgraph"]:
        case["compile"]["fullgraph"] = False
        for name in ("capture_scalar_outputs", "capture_dynamic_output_shape_ops"):
            configure_for_harness(f"dynamo.{name}", True)


def _key(question: SizeQuestion) -> object:
    return innermost(question.site.stack), question.text


def _located(stack: Collection[Place]) -> dict[str, Any]:
    """The fields for the model's innermost line, and for its callers, nearest first."""
    place = innermost(stack)
    own = [each for each in stack if each == place or not is_in_torch(each[0])]
    callers = [source_line(each) for each in dict.fromkeys(reversed(own)) if each != place]
    return {**(source_line(place) or {}), "callers": callers[:_MAX_CALLERS]}
