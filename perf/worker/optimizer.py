"""The optimiser step that ends a training call: eager or compiled, undone between calls, and checked."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch

from .faults import bad_case
from .tensors import tensors_in

CLASSES = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW"}
# The gradient of a made-up earlier step. Moments of zero would hide a step that ignores them.
_EARLIER_GRADIENT = 0.1

Values = dict[str, torch.Tensor]  # a parameter under "", and its optimiser state by name


class Update(NamedTuple):
    """One tensor around a step: before it, after it, and after eager's step in the same and in a wider dtype."""

    path: str
    before: torch.Tensor
    actual: torch.Tensor
    eager: torch.Tensor
    exact: torch.Tensor


def backend_for(case: dict[str, Any]) -> str:
    """The backend that compiles the step. The case's own function can convert only a model."""
    return "inductor" if ":" in case["backend"] else str(case["backend"])


class Optimizer:
    """One of torch's optimisers, with its default settings. Every step starts from the same parameters and state."""

    def __init__(self, name: str, model: Any) -> None:
        self._class, self._model = getattr(torch.optim, CLASSES[name]), model
        self._optimizer: Any = None
        self._saved: dict[str, tuple[torch.Tensor, Values]] = {}  # by path, each parameter and what it starts from
        self._compiled: Callable[[], None] | None = None
        self._has_stepped = False

    def compile(self, backend: str, apart: Callable[[], AbstractContextManager[Any]]) -> None:
        """Makes `step` compile on its next call. It then runs inside `apart()`."""
        compiled = torch.compile(self._optimizer.step, backend=backend, dynamic=False)

        def step() -> None:
            # Which parameters have a gradient may change, as in a mixture of experts. That is no fault of the mode.
            with apart(), torch.compiler.set_stance("default"):
                compiled()

        self._compiled = step

    def step(self, may_be_compiled: bool) -> None:
        if self._optimizer is None:  # only now, since a lazy module makes its parameters in its first call
            self._start()
        self._has_stepped = True
        (self._compiled if may_be_compiled and self._compiled else self._optimizer.step)()

    def restore(self) -> None:
        if self._has_stepped:
            self._has_stepped = False
            for parameter, saved in self._saved.values():
                for name, tensor in _values(self._optimizer, parameter).items():
                    tensor.copy_(saved[name])

    def state(self) -> list[torch.Tensor]:
        """The tensors that the optimiser holds, such as Adam's moments."""
        return list(tensors_in(list(self._optimizer.state.values())).values())

    def updates(self) -> Iterator[Update]:
        """What the last step did to each tensor, beside what eager's step does with the very same gradients.

        Eager's own gradients would not do: Adam turns a rounding error in a tiny one into a whole step.
        """
        for path, (parameter, saved) in self._saved.items():
            dtype = parameter.dtype
            wide = torch.promote_types(dtype, torch.float32 if dtype.itemsize < 4 else torch.float64)
            eager, exact = (self._stepped(saved, parameter.grad, each) for each in (dtype, wide))
            for name, actual in _values(self._optimizer, parameter).items():
                label = f"the optimiser's {name} of {path}" if name else f"the updated {path}"
                tensors = saved[name], actual, eager[name], exact[name]
                yield Update(label, *(each.to(actual.device) for each in tensors))

    def _start(self) -> None:
        distinct: dict[int, tuple[str, torch.Tensor]] = {}
        for path, tensor in tensors_in(self._model, "model").items():
            distinct.setdefault(id(tensor), (path, tensor))  # tied weights have several paths
        parameters = {path: each for path, each in distinct.values() if each.requires_grad and each.is_leaf}
        if not parameters:
            raise bad_case("optimizer", "The model has no parameter to train. Remove `optimizer`.")
        self._optimizer = self._class(parameters.values())
        for path, parameter in parameters.items():
            start = {"": parameter.detach().clone()}
            earlier = self._stepped(start, torch.full_like(parameter, _EARLIER_GRADIENT), parameter.dtype)
            state = {name: each for name, each in earlier.items() if name}
            self._optimizer.state[parameter] = {name: each.clone() for name, each in state.items()}
            self._saved[path] = parameter, {**start, **state}

    def _stepped(self, values: Values, gradient: torch.Tensor | None, dtype: torch.dtype) -> Values:
        """The values after an eager step on copies of them."""
        copies = {name: each.to(each.dtype if name == "step" else dtype, copy=True) for name, each in values.items()}
        parameter = copies.pop("").requires_grad_()
        parameter.grad = None if gradient is None else gradient.to(dtype)
        optimizer = self._class([parameter])
        optimizer.state[parameter] = copies
        optimizer.step()
        return _values(optimizer, parameter)


def _values(optimizer: Any, parameter: torch.Tensor) -> Values:
    state = optimizer.state.get(parameter, {})
    return {"": parameter.detach(), **{name: each for name, each in state.items() if isinstance(each, torch.Tensor)}}
