"""The case again in float64, which tells rounding from a wrong result."""

from typing import Any

import torch

from .faults import Failure, blamed_on
from .state import Snapshot
from .subject import Call, Outcome, Subject
from .target import Target
from .tensors import move, tensors_in


def in_double(call: Call) -> Outcome | None:
    """From the same rounded weights and inputs. None where the case cannot run so, or not beside the original."""
    original = call.subject
    try:
        with blamed_on("eager"):
            twin = Subject({**original.case, "autocast": None}, original.device)
            args, kwargs = twin.inputs_at(call.sizes)
            if _identities((twin.model, args, kwargs)) & _identities((original.model, call.inputs)):
                return None
            move((twin.model, args, kwargs), None, torch.float64)
            twin.state = Snapshot(twin.model, "model")
            return Call(twin, call.sizes, args, kwargs).check(Target(twin).eager)
    except Failure:
        return None


def _identities(value: Any) -> set[int]:
    return set(map(id, tensors_in(value).values()))
