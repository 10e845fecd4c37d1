"""Saves the unedited model's eager outcomes, and compares an edited model's with them in another process."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from . import memory
from .accuracy import Checker, subsample
from .faults import Failure, failure_of
from .precision import computed_dtype
from .state import Snapshot
from .subject import Call, Function, Outcome, Sizes, Subject
from .tensors import tensors_in, walk

_SECONDS_FOR_ALL_SIZES = 20.0
_CHIEF_SIZES = 6
_LARGEST_TENSOR = 2**21
# The traced graph runs eager's own kernels, so it may differ from eager only as a reordered sum does.
_EPSILONS = 250
_EPSILONS_OF_LARGE_INPUTS = 8000
_INPUT_SCALE = 30


class Reference:
    """Outcomes at some sizes, in a folder. Each is taken as the case is, and under each kind of stress.

    The stresses are larger inputs, zeros in masks of ones, a NaN, and moved weights. Without them, a branch that clamps
    large values, applies a mask, checks for NaN or adds a weight which starts at zero would seem to do nothing.
    """

    def __init__(self, call: Call, eager: Function, folder: str) -> None:
        self._call, self._subject, self._eager, self._folder = call, call.subject, eager, Path(folder)

    def save(self, sizes: Sequence[Sizes]) -> list[str]:
        """Returns for each of the sizes `ran`, `refused` if the model raises there on purpose, or `unknown`."""
        call_s = self._call.time(self._eager)
        cheap: list[Sizes] = []
        left_s = _SECONDS_FOR_ALL_SIZES
        for rank, each in enumerate(sizes):  # those that matter most come first
            if (needed_s := self._growth(each) * call_s) < (left_s if rank < _CHIEF_SIZES else min(left_s, 0.5)):
                cheap, left_s = [*cheap, each], left_s - needed_s
        results = [self._save(each, None) if each in cheap else "unknown" for each in sizes]
        for stress in self._stresses():
            for each, result in zip(sizes, results, strict=True):
                if result == "ran":
                    self._save(each, stress)
        return results

    def mismatch(
        self, sizes: Sequence[Sizes], run: Callable[[Call], Outcome], stressed: Sequence[Sizes] | None
    ) -> dict[str, Any] | None:
        """The first difference from the saved outcomes.

        `stressed` is given for a traced graph, which is held to eager closely, and at those sizes under stress too.
        """
        dtype, is_traced = computed_dtype(self._call, self._eager), stressed is not None
        checker = Checker(self._subject.case["accuracy"], dtype)
        for stress in itertools.chain([None], self._stresses() if is_traced else ()):
            epsilons = _EPSILONS_OF_LARGE_INPUTS if stress == "inputs" else _EPSILONS
            tolerance = min(epsilons * torch.finfo(dtype).eps, 0.05) if is_traced else math.inf
            for each in (each for each in ((stressed or ()) if stress else sizes) if self._file(each, stress).exists()):
                if found := self._compare(each, stress, run, None if stress else checker, tolerance):
                    return {"sizes": each, "text": found[:300], "stress": stress}
        return None

    def _stresses(self) -> Iterator[str]:
        """Yields each kind of stress once it is in force. The weights are not put back."""
        inputs = tensors_in(self._call.inputs).values()
        yield from ("inputs", "nan") if any(each.is_floating_point() for each in inputs) else ()
        yield from ("masks",) if any(map(_is_uniform, inputs)) else ()
        _move_weights(self._subject)
        yield "weights"

    def _save(self, sizes: Sizes, stress: str | None) -> str:
        with memory.within_free_memory(self._subject.device):
            try:
                call = self._call_at(sizes, stress)
            except (Failure, MemoryError):
                return "unknown"
            try:
                saved, result = _observed(call, lambda each: each.check(self._eager)), "ran"
            except Exception as error:
                fault = failure_of(error, "eager").fault
                is_deliberate = (fault.get("source") or "").startswith(("raise", "assert"))
                if not is_deliberate or fault["file"].startswith("torch/"):
                    return "unknown"
                saved, result = {"refusal": fault["message"]}, "refused"
        if not (saved.get("tensors") or saved.get("refusal")):
            return "unknown"
        torch.save(saved, self._file(sizes, stress))
        return result

    def _compare(
        self,
        sizes: Sizes,
        stress: str | None,
        run: Callable[[Call], Outcome],
        checker: Checker | None,
        tolerance: float,
    ) -> str | None:
        saved = torch.load(self._file(sizes, stress))
        try:
            seen = _observed(self._call_at(sizes, stress), run)
        except Exception as error:
            return None if "refusal" in saved else f"it raises {failure_of(error, 'run').fault['message']}"
        if "refusal" in saved:
            return f"it no longer raises {saved['refusal']}"
        actual, expected = (Outcome(each["tensors"], each["untouched"]) for each in (seen, saved))
        if checker and (difference := checker.difference(actual, expected, "the unedited model")):
            return difference
        for group in ("shapes", "attributes"):
            for path in sorted({*saved[group], *seen[group]}):
                if (got := seen[group].get(path, "unchanged")) != (want := saved[group].get(path, "unchanged")):
                    return f"{path} is {got}, but {want} in the unedited model"
        for path, want in expected.tensors.items():
            got = actual.tensors.get(path, actual.untouched.get(path))
            if (off := math.inf if got is None else _relative_error(got, want)) > tolerance:
                return f"{path} differs from the unedited model by {off:.2g} of its size"
        return None

    def _call_at(self, dynamic: Sizes, stress: str | None) -> Call:
        sizes = {**self._call.sizes, **dynamic}
        args, kwargs = self._subject.inputs_at(sizes)
        for tensor in tensors_in((args, kwargs)).values():
            _stress(tensor, stress)
        return Call(self._subject, sizes, args, kwargs)

    def _growth(self, sizes: Sizes) -> float:
        return math.prod(max(value / max(self._call.sizes[name], 1), 1) for name, value in sizes.items())

    def _file(self, sizes: Sizes, stress: str | None) -> Path:
        return self._folder / f"{'-'.join(str(sizes[name]) for name in sorted(sizes))}-{stress}.pt"


def _stress(tensor: torch.Tensor, stress: str | None) -> None:
    if tensor.layout != torch.strided or tensor.is_nested or not (tensor.dim() and tensor.numel()):
        return
    if stress == "inputs" and tensor.is_floating_point():
        tensor.data = tensor.data * _INPUT_SCALE
    elif stress == "nan" and tensor.is_floating_point():
        tensor.data = tensor.data.clone()
        tensor.data[(-1,) * tensor.dim()] = math.nan
    elif stress == "masks" and _is_uniform(tensor):
        tensor.data = tensor.data.clone()
        tensor.data[..., max(1, tensor.shape[-1] * 3 // 4) :] = not tensor.flatten()[0]


def _is_uniform(tensor: torch.Tensor) -> bool:
    """Whether it looks like a mask that hides nothing: all ones, or all false."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or tensor.numel() < 2:
        return False
    return bool((tensor == 1).all() or (tensor.dtype == torch.bool and not tensor.any()))


def _observed(call: Call, run: Callable[[Call], Outcome]) -> dict[str, Any]:
    """What a call returned and changed: tensors, their shapes, and the model's attributes that are no tensors."""
    call.restore()
    before = _attributes(call.subject.model)
    outcome = run(call)
    after = _attributes(call.subject.model)
    call.restore()
    returned = {path: each for path, each in outcome.tensors.items() if path.startswith("output")}
    return {
        "tensors": {path: _small(each) for path, each in outcome.tensors.items()},
        "untouched": {path: _small(each) for path, each in outcome.untouched.items()},
        "shapes": {path: f"{each.dtype}{list(each.shape)}" for path, each in returned.items()},
        "attributes": {
            path: after.get(path, "gone") for path in {*before, *after} if before.get(path) != after.get(path)
        },
    }


def _attributes(model: Any) -> dict[str, str]:
    plain = (bool, int, float, str, type(None))
    return {path: repr(each)[:80] for path, each in walk(model, "model") if isinstance(each, plain)}


def _small(tensor: torch.Tensor) -> torch.Tensor:
    is_large = tensor.layout == torch.strided and not tensor.is_nested and tensor.numel() > _LARGEST_TENSOR
    return subsample(tensor.flatten(), _LARGEST_TENSOR) if is_large else tensor


def _relative_error(got: torch.Tensor, want: torch.Tensor) -> float:
    if got.is_nested or got.is_quantized or got.layout != torch.strided or got.is_complex():
        return 0  # the checker alone judges these
    if got.shape != want.shape:
        return math.inf
    got, want = got.double(), want.double()
    agrees = (got == want) | (got.isnan() & want.isnan())
    # A mask's huge values, or a large offset that all elements share, would make any error look small.
    ordinary = want[want.abs() < 1e30]
    scale = (ordinary - ordinary.mean()).norm() or ordinary.norm()
    error = float((got - want).masked_fill(agrees, 0).norm() / scale.clamp(min=1e-30))
    return math.inf if math.isnan(error) else error


def _move_weights(subject: Subject) -> None:
    subject.state.restore()
    for tensor in {id(each): each for each in tensors_in(subject.model).values()}.values():
        if tensor.is_floating_point() and tensor.layout == torch.strided and all(tensor.stride()):
            steps = torch.arange(1, 1 + (tensor.shape[-1] if tensor.dim() else 1), device=tensor.device)
            wave = (0.02 * steps.float().sin()).to(tensor.dtype).reshape(tensor.shape[-1:])
            # A buffer may be a variance, which must stay positive.
            tensor.data.add_(wave if isinstance(tensor, torch.nn.Parameter) else wave.abs())
    subject.state = Snapshot(subject.model, "model")
