"""The case under test, loaded: its model, its inputs at any size, and calls that start from the same state."""

import copy
import inspect
import random
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from . import work
from .faults import Failure, Poisoned, bad_case, blamed_on, fault, poisons
from .internals.nesting import compile_calls_noted, uncompiled
from .loading import call_with, load, not_taken, parameters
from .optimizer import Optimizer
from .state import Snapshot
from .tensors import move, tensors_in, walk

Sizes = dict[str, int]
Function = Callable[..., Any]


def seed() -> None:
    """Seeds every generator alike in all workers, so that outputs can be compared between trees."""
    random.seed(0)
    torch.manual_seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)


@dataclass(frozen=True)
class Uncompiled:
    """A function that a `Call` runs with the case's own `torch.compile`s ignored. Turning them off is not timed."""

    function: Function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@dataclass
class Outcome:
    """Copies, by path, of a call's outputs, changed tensors and gradients. `untouched` has the tensors before it."""

    tensors: dict[str, torch.Tensor]
    untouched: dict[str, torch.Tensor]
    seconds: float = 0
    is_random: bool = False


class Subject:
    def __init__(self, case: dict[str, Any], device: str, rejected: Sequence[Sizes] = ()) -> None:
        """Loads the case and builds its model. `rejected` are sizes that broke an earlier CUDA context."""
        self.case, self.device, self._rejected = case, device, rejected
        self.training = case["phase"] == "training"
        self.dtype: torch.dtype | None = case["dtype"] and getattr(torch, case["dtype"])
        self.replays = False  # whether calls go through CUDA graphs
        self.own_compiles: list[dict[str, Any]] = []  # the options of each `torch.compile` in the case's code
        self.was_built_training: bool | None = None
        with compile_calls_noted(self.own_compiles):
            make_model = load(case["model"], "model")
            self._make_inputs = load(case["inputs"], "inputs")
        self._reset = load(case["reset"], "reset") if case["reset"] else None
        for name in case["dynamic"]:
            if name not in case["sizes"]:
                raise bad_case("dynamic", f"`{name}` is dynamic, but is not a size. Add it to `sizes`.")
            if name in parameters(make_model):
                raise bad_case(
                    "dynamic", f"`model` takes `{name}`, so it cannot be dynamic. Remove it from one or the other."
                )
        self._make_model = make_model
        with compile_calls_noted(self.own_compiles):
            self.model = self.make_model(make_model, "model")
        self.state = Snapshot(self.model, "model")
        self.optimizer = Optimizer(case["optimizer"], self.model) if self.training and case["optimizer"] else None

    def offered(self, sizes: Sizes, function: Function) -> dict[str, Any]:
        """The arguments that the function may take by name. If the case sets no `dtype`, its own default is used."""
        own = parameters(function).get("dtype")
        default = own.default if own and own.default is not own.empty else torch.get_default_dtype()
        return {"device": self.device, "dtype": self.dtype or default, **copy.deepcopy(self.case["args"]), **sizes}

    def unused_names(self) -> list[str]:
        """The sizes and `args` that no function takes. A built-in suite is exempt, as its cases share theirs."""
        case = self.case
        if case["model"].startswith("@"):
            return []
        others = {"backend": case["backend"], "accuracy.reference": case["accuracy"]["reference"] or ""}
        functions = [self._make_model, self._make_inputs, *filter(None, [self._reset])]
        functions += [load(reference, key) for key, reference in others.items() if ":" in reference]
        given = {**case["sizes"], **case["args"]}
        return not_taken(given, functions, lambda name: "args" if name in case["args"] else "sizes")

    def label(self, sizes: Sizes) -> str:
        return ", ".join(f"{name}={sizes[name]}" for name in self.case["dynamic"])

    def make_model(self, function: Function, key: str) -> Any:
        model = self._make(function, self.case["sizes"], key)
        if not callable(model) and not self.case["entry"]:
            raise bad_case(key, f"`{key}` returned a {type(model).__name__}. Return a module or a function.")
        modules = [each for _, each in walk(model) if isinstance(each, torch.nn.Module)]
        inner = {id(child) for module in modules for child in module.children()}
        if key == "model" and modules:
            self.was_built_training = any(module.training for module in modules if not any(module.children()))
        for module in modules:
            if id(module) not in inner:
                module.train(self.training)
        return model

    def reference(self, function: Function, key: str) -> Function:
        """The reference to call with the model's arguments: the function itself, or the model that it builds."""
        named = parameters(function)
        if "model" in named:
            if next(iter(named)) == "model":
                return partial(function, self.model)
            return partial(function, model=self.model)
        takes_varargs = inspect.isfunction(function) and inspect.getfullargspec(function).varargs
        if (
            inspect.isfunction(function)
            and not takes_varargs
            and named.keys() <= self.offered(self.case["sizes"], function).keys()
        ):
            return self.make_model(function, key)  # type: ignore[no-any-return]
        return function

    def call_at(self, sizes: Sizes) -> "Call":
        return Call(self, sizes, *self.inputs_at(sizes))

    def inputs_at(self, sizes: Sizes) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if sizes in self._rejected:
            raise Failure(fault("eager", "A device-side assert fires at this size"))
        with uncompiled():  # it may run the model, as to fill a cache, and that must leave no compiled code behind
            made = self._make(self._make_inputs, sizes, "inputs")
        if isinstance(made, Mapping) and all(isinstance(name, str) for name in made):
            return (), dict(made)
        if isinstance(made, (tuple, list)):
            return tuple(made), {}
        if isinstance(made, torch.Tensor):
            return (made,), {}
        raise bad_case("inputs", f"`inputs` returned a {type(made).__name__}. Return a tuple or a dict of arguments.")

    def reset(self, sizes: Sizes, inputs: Any) -> None:
        if self._reset is None:
            return
        offered = {**self.offered(sizes, self._reset), "model": self.model, "inputs": inputs}
        first = next(iter(parameters(self._reset)), "model")
        with torch.no_grad():
            call_with(self._reset, {first: self.model, **offered}, "reset")

    def precision(self) -> AbstractContextManager[Any]:
        name = self.case["autocast"]
        return torch.autocast(self.device, getattr(torch, name)) if name else nullcontext()

    def synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def is_poisoned(self) -> bool:
        """Whether a device-side assert has fired. It is asynchronous, so cuBLAS or cuDNN may report another error."""
        try:
            self.synchronize()
        except RuntimeError as error:
            return poisons(error)
        return False

    def _make(self, function: Function, sizes: Sizes, key: str) -> Any:
        seed()
        made = call_with(function, self.offered(sizes, function), key)
        named = parameters(function)
        with blamed_on("load", key):
            move(made, None if "device" in named else self.device, None if "dtype" in named else self.dtype)
        return made


class Call:
    """One set of arguments. In training, a call is the forward and the backward pass, and any optimiser step."""

    def __init__(self, subject: Subject, sizes: Sizes, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.subject, self.sizes, self.args, self.kwargs = subject, sizes, args, kwargs
        self.inputs = kwargs or args
        self.host_s = 0.0  # of the last call, until it returned; the device may have gone on
        self._is_untried = sizes != subject.case["sizes"]
        self._state = Snapshot(self.inputs, "inputs")
        self._cotangents: dict[tuple[Any, ...], torch.Tensor] = {}
        self._leaves: dict[str, torch.Tensor] = {}
        if subject.training:
            reachable = {**tensors_in(subject.model, "model"), **tensors_in(self.inputs, "inputs")}
            self._leaves = {path: each for path, each in reachable.items() if each.requires_grad and each.is_leaf}

    def restore(self) -> None:
        self.subject.state.restore()
        self.restore_inputs()

    def restore_inputs(self) -> None:
        """Restores the inputs, clears the gradients and calls the case's `reset`, as a plain loop does.

        It undoes the optimiser's step too, since thousands of steps on one batch could make the model diverge.
        """
        self._undo_step()
        self._state.restore()
        for leaf in self._leaves.values():
            leaf.grad = None
        self.subject.reset(self.sizes, self.inputs)
        if self.subject.replays:
            torch.compiler.cudagraph_mark_step_begin()

    def run(self, function: Function) -> tuple[Any, float]:
        """Makes the call. Returns its result, and the seconds until the device had finished it."""
        subject, is_untried, self._is_untried = self.subject, self._is_untried, False
        try:
            with torch.set_grad_enabled(subject.training), _stance_for(function):
                subject.synchronize()
                with subject.precision():
                    started = time.perf_counter()
                    result = function(*self.args, **self.kwargs)
                    ended = time.perf_counter()
                if subject.training:
                    self._train(result, function)
                    ended = time.perf_counter()
                self.host_s = ended - started
                if subject.device == "cuda":
                    subject.synchronize()
                    ended = time.perf_counter()
        except RuntimeError as error:
            if is_untried and (poisons(error) or subject.is_poisoned()):
                raise Poisoned(self.sizes) from error
            raise
        work.add(ended - started)
        return result, ended - started

    def device_time(self, function: Function) -> float:
        """The seconds between CUDA events around a call. They cost a little, so no wall time is taken with them."""
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.restore()
        with torch.set_grad_enabled(self.subject.training), _stance_for(function), work.counted():
            self.subject.synchronize()
            with self.subject.precision():
                before.record()
                result = function(*self.args, **self.kwargs)
            if self.subject.training:
                self._train(result, function)
            after.record()
            self.subject.synchronize()
        return float(before.elapsed_time(after)) / 1000

    def time(self, function: Function) -> float:
        self.restore()
        return self.run(function)[1]

    def check(self, function: Function) -> Outcome:
        """Makes a seeded call and copies all its effects for comparing. Also records what must be restored."""
        self.restore()
        seed()
        generator = self._generator_state()
        try:
            result, seconds = self.run(function)
            self._undo_step()  # `Audit.compare_step` checks it
        except Exception:
            self._undo_step()
            self._state.record_changes()
            self.subject.state.record_changes()
            raise
        changed = {**self._state.record_changes(), **self.subject.state.record_changes()}
        returned = _returned(result)
        gradients = {f"{path}.grad": leaf.grad for path, leaf in self._leaves.items() if leaf.grad is not None}
        return Outcome(
            {path: each.detach().clone() for path, each in {**returned, **changed, **gradients}.items()},
            {**self._state.originals(), **self.subject.state.originals()},
            seconds,
            is_random=not torch.equal(generator, self._generator_state()),
        )

    def returned_by(self, function: Function) -> Outcome:
        """The outputs of a seeded forward pass, with no backward pass."""
        self.restore()
        seed()
        with torch.no_grad(), uncompiled():
            result = function(*self.args, **self.kwargs)
        self._state.record_changes()
        self.subject.state.record_changes()
        return Outcome({path: each.clone() for path, each in _returned(result).items()}, {})

    def keep_initialisation(self, function: Function) -> None:
        """Keeps what only the first call set on the model, such as a lazy table, from being undone."""
        original = self.subject.state
        if not original.is_rearranged():
            return
        original.restore_tensors()
        self.subject.state = Snapshot(self.subject.model, "model")
        try:
            self.check(function)
            is_settled = not self.subject.state.is_rearranged()
        except Exception:  # the state that the first call left is not fit for a second
            is_settled = False
        if not is_settled:
            self.subject.state = original
            original.record_changes()

    def _generator_state(self) -> torch.Tensor:
        on_gpu = [torch.cuda.get_rng_state()] if self.subject.device == "cuda" else []
        return torch.cat([torch.get_rng_state(), *on_gpu])

    def _train(self, result: Any, function: Function) -> None:
        self._backward(result)
        if self.subject.optimizer:
            self.subject.optimizer.step(may_be_compiled=not isinstance(function, Uncompiled))

    def _undo_step(self) -> None:
        if self.subject.optimizer:
            self.subject.optimizer.restore()

    def _backward(self, result: Any) -> None:
        loss = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
        roots = [each for each in tensors_in(result if loss is None else loss).values() if each.requires_grad]
        if not roots:
            raise bad_case("model", "No output needs a gradient, so there is nothing to train. Use --inference.")
        torch.autograd.backward(roots, [self._cotangent(root) for root in roots])

    def _cotangent(self, root: torch.Tensor) -> torch.Tensor:
        """Fixed random weights for the backward pass. A plain sum has no gradient through softmax or a norm."""
        key = (root.shape, root.dtype, root.device)
        if key not in self._cotangents:
            weights = torch.randn(root.shape, generator=torch.Generator().manual_seed(0)) if root.dim() else 1.0
            self._cotangents[key] = torch.as_tensor(weights).to(root.device, root.dtype)
        return self._cotangents[key]


def _stance_for(function: Function) -> AbstractContextManager[Any]:
    return uncompiled() if isinstance(function, Uncompiled) else nullcontext()


def _returned(result: Any) -> dict[str, torch.Tensor]:
    """The tensors and numbers in a result, by path. Numbers in an object's attributes are left out."""
    found = {}
    for path, each in walk(result, "output"):
        if isinstance(each, torch.Tensor):
            found[path] = each
        elif isinstance(each, (int, float)) and "." not in path:
            found[path] = torch.tensor(float(each), dtype=torch.float64)
    return found
