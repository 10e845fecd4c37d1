"""Runs the case in float64, to tell rounding error from a wrong result."""

from typing import Any

import torch

from .faults import Failure, blamed_on
from .state import Snapshot
from .subject import Call, Outcome, Subject
from .target import Target
from .tensors import move, tensors_in


def in_float64(call: Call) -> Outcome | None:
    """The call's outcome in float64, from the same rounded weights and inputs. None if no such copy can run."""
    original = call.subject
    try:
        with blamed_on("eager"):
            copy = Subject({**original.case, "autocast": None}, original.device)
            args, kwargs = copy.inputs_at(call.sizes)
            if _identities((copy.model, args, kwargs)) & _identities((original.model, call.inputs)):
                return None
            move((copy.model, args, kwargs), None, torch.float64)
            copy.state = Snapshot(copy.model, "model")
            return Call(copy, call.sizes, args, kwargs).check(Target(copy).eager)
    except Failure:
        return None


def _identities(value: Any) -> set[int]:
    return set(map(id, tensors_in(value).values()))
