"""The floating-point types that a case holds and computes in."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .settings import matmul_precision
from .subject import Call, Function, Subject
from .tensors import tensors_in

_FINEST_FIRST = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def weight_dtypes(model: Any) -> list[torch.dtype]:
    """The dtypes of the model's parameters, or else of its floating-point tensors, the commonest first."""
    tensors = list({id(each): each for each in tensors_in(model).values()}.values())
    weights = [each for each in tensors if isinstance(each, torch.nn.Parameter) or each.is_quantized]
    counts: Counter[torch.dtype] = Counter()
    for tensor in weights or [each for each in tensors if each.is_floating_point()]:
        counts[tensor.dtype] += tensor.numel()
    return [dtype for dtype, _ in counts.most_common()]


def declared_dtype(subject: Subject) -> torch.dtype:
    """The lowest precision that the config and the weights show."""
    asked = [getattr(torch, name) for name in (subject.case["autocast"], subject.case["dtype"]) if name]
    return _coarsest([*asked, *weight_dtypes(subject.model)])


def computed_dtype(call: Call, eager: Function) -> torch.dtype:
    """The lowest precision that a call computes in, as under its own `autocast`. TF32 counts as float16."""
    seen = {declared_dtype(call.subject)}
    precision = matmul_precision(call.subject.device)
    if call.subject.device == "cuda" and precision != "highest":
        seen.add(torch.float16)
    if precision in ("medium", "bf16"):
        seen.add(torch.bfloat16)

    class DtypeRecorder(TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                seen.add(result.dtype)
                if result.is_cuda and getattr(function, "__name__", "").startswith("conv") and _convolves_in_tf32():
                    seen.add(torch.float16 if result.dtype == torch.float32 else result.dtype)
            return result

    with suppress(Exception), DtypeRecorder():  # what was seen before an operator refused the mode still counts
        call.returned_by(eager)
    return _coarsest(seen)


def _convolves_in_tf32() -> bool:
    """cuDNN does by default, whatever the matmul precision."""
    try:
        return bool(torch.backends.cudnn.allow_tf32)
    except RuntimeError:  # the case used the newer settings, which are by operator
        cudnn: Any = torch.backends.cudnn
        return bool(cudnn.conv.fp32_precision == "tf32")


def _coarsest(dtypes: Iterable[torch.dtype]) -> torch.dtype:
    return max((each for each in dtypes if each in _FINEST_FIRST), key=_FINEST_FIRST.index, default=torch.float64)
