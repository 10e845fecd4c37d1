"""The faults that `drperf calibrate` plants in a case. They run in the worker, from a generated file."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

Function = Callable[..., Any]
_MAX_DEPTH = 4
# The delay follows the median of so many calls, or each stall of the machine would slow the next call too.
_RECENT_CALLS = 5


def slow_down(call_class: Any, uncompiled: type, share: float) -> None:
    """Makes each call spin first, for a `share` of what the same call has been taking, inside the worker's timing.

    It goes around the worker's whole call, since only there are the backward pass and the wait for a GPU known.
    """
    run = call_class.run

    def slowed_run(call: Any, function: Function) -> tuple[Any, float]:
        last_function, recent_s = getattr(call, "planted", (None, []))
        recent_s = recent_s if last_function is function else []
        delay_s, spun_s = share * statistics.median_low(recent_s or [0.0]), 0.0

        def delayed(*args: Any, **kwargs: Any) -> Any:
            nonlocal spun_s
            started = time.perf_counter()
            while (spun_s := time.perf_counter() - started) < delay_s:
                pass
            return function(*args, **kwargs)

        result, seconds = run(call, uncompiled(delayed) if isinstance(function, uncompiled) else delayed)
        call.planted = function, [*recent_s, seconds - spun_s][-_RECENT_CALLS:]
        return result, seconds

    call_class.run = slowed_run


def wrong(function: Function) -> Function:
    """The function, with other outputs wherever it is compiled."""

    @functools.wraps(function, updated=())
    def spoiled(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return _spoiled(result, 0) if torch.compiler.is_compiling() else result

    return spoiled


def pinned(function: Function) -> Function:
    """The function, which when compiled needs the value of every size, as a loop over the batch does."""

    @functools.wraps(function, updated=())
    def looping(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            _pin((args, kwargs), 0)
        return function(*args, **kwargs)

    return looping


def with_fault(make_model: Function, fault: Callable[[Function], Function], paths: Sequence[str]) -> Function:
    """A case's `model` function, whose result has the fault at each dotted path. An empty path is the model itself."""

    @functools.wraps(make_model, updated=())
    def make(**given: Any) -> Any:
        model = make_model(**given)
        for path in paths:
            *parents, name = path.split(".")
            owner = functools.reduce(getattr, parents, getattr(model, "_orig_mod", model))
            found: Any = getattr(owner, name) if name else owner
            if isinstance(found, torch.nn.Module):
                module = getattr(found, "_orig_mod", found)
                module.forward = fault(module.forward)
            elif name:
                setattr(owner, name, fault(found))
            elif len(paths) == 1:
                model = fault(model)
        return model

    return make


def _spoiled(value: Any, depth: int) -> Any:
    if isinstance(value, torch.Tensor):
        if value.dtype == torch.bool:
            return ~value
        # It reverses their order too, or an argmax after the compiled part would undo it.
        return 1 - 2 * value if value.is_floating_point() or value.is_complex() else value ^ 1
    if depth > _MAX_DEPTH:
        return value
    if isinstance(value, (list, tuple)):
        items = [_spoiled(each, depth + 1) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, dict):
        for key in list(value.keys()):
            value[key] = _spoiled(value[key], depth + 1)
    elif hasattr(value, "__dataclass_fields__"):
        return type(value)(**{name: _spoiled(each, depth + 1) for name, each in value.__dict__.items()})
    return value


def _pin(value: Any, depth: int) -> None:
    if isinstance(value, torch.Tensor):
        for length in value.shape:
            len(range(length))
    elif isinstance(value, int):
        len(range(value))
    elif depth > _MAX_DEPTH:
        return
    elif isinstance(value, (list, tuple)):
        for each in value:
            _pin(each, depth + 1)
    elif isinstance(value, Mapping):
        _pin(list(value.values()), depth)
    elif hasattr(value, "__dict__") and not callable(value):
        _pin(list(value.__dict__.values()), depth)
