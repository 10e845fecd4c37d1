"""Runs the case in float64, to tell rounding error from a wrong result."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .faults import Failure, blamed_on
from .state import Snapshot
from .subject import Call, Outcome, Subject
from .target import Target
from .tensors import move, tensors_in


def in_float64(call: Call) -> Outcome | None:
    """The call's outcome in float64, from the same rounded weights and inputs. None if no such copy can run.

    Raises the `Failure` of a copy that ran out of memory, since that depends on the other workers and not on the case.
    """
    return _outcome(call, nullcontext()) or _outcome(call, _Widen())


class _Widen(TorchFunctionMode):
    """Turns each float32 tensor that the call itself makes, as with `torch.ones` or `.float()`, into float64."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        return result.double() if isinstance(result, torch.Tensor) and result.dtype == torch.float32 else result


def _outcome(call: Call, mode: AbstractContextManager[Any]) -> Outcome | None:
    original = call.subject
    try:
        with blamed_on("eager"):
            copy = Subject({**original.case, "autocast": None, "optimizer": None}, original.device)
            args, kwargs = copy.inputs_at(call.sizes)
            if _identities((copy.model, args, kwargs)) & _identities((original.model, call.inputs)):
                return None
            move((copy.model, args, kwargs), None, torch.float64)
            copy.state = Snapshot(copy.model, "model")
            eager = Target(copy).eager

            def run(*args: Any, **kwargs: Any) -> Any:
                with mode:
                    return eager(*args, **kwargs)

            return Call(copy, call.sizes, args, kwargs).check(run)
    except Failure as failure:
        if failure.status == "oom":
            raise
        return None


def _identities(value: Any) -> set[int]:
    return set(map(id, tensors_in(value).values()))
