"""Compares the outcomes of two calls, and takes fingerprints for comparing trees."""

from collections.abc import Callable
from typing import Any

import torch

from .subject import Outcome

_TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}
# Against float64, the compiled program may err this many times as much as eager does.
_ERROR_RATIO = 3
_FINGERPRINT_VALUES = 16
_FINGERPRINT_TENSORS = 64


class Checker:
    def __init__(self, settings: dict[str, Any], dtype: torch.dtype) -> None:
        self._rtol, self._atol = settings["rtol"], settings["atol"]
        self._dtype = dtype

    def difference(
        self, actual: Outcome, expected: Outcome, name: str, exact: Callable[[], Outcome | None] = lambda: None
    ) -> str | None:
        """How the first tensor that disagrees does so. `name` says where the expected values come from.

        With the default tolerances, `exact` has the last word on any tensor that float32's would not pass.
        """
        floor = _gradient_floor(expected)
        for path in {**expected.tensors, **actual.tensors}:
            got = actual.tensors.get(path, actual.untouched.get(path))
            want = expected.tensors.get(path, expected.untouched.get(path))
            if got is None or want is None:
                return f"{path} is missing, but {name} has it" if got is None else f"{name} has no {path}"
            if got.shape != want.shape:
                return f"{path} has shape {list(got.shape)}, but {list(want.shape)} in {name}"
            if name == "eager" and got.dtype != want.dtype:
                return f"{path} is {got.dtype}, but {want.dtype} in {name}"
            rtol, atol = self._tolerances(got.dtype, want, floor if path.endswith(".grad") else 0)
            distance = self._distance(got, want, rtol, atol)
            if self._rtol is None and self._atol is None and got.is_floating_point() and got.dtype != torch.float64:
                tighter = _TOLERANCES[torch.float32] / rtol
                doubt = self._distance(got, want, rtol * tighter, atol * tighter) if tighter < 1 else distance
                truth = exact() if doubt else None
                ratio = self._error_ratio(got, want, truth.tensors.get(path)) if truth else None
                if ratio is not None:
                    against = f"{distance or doubt}; against float64 it errs {ratio:.1f} times as much"
                    distance = against if ratio > _ERROR_RATIO else None
            if distance:
                return f"{path} differs from {name}: {distance}"
        return None

    def _error_ratio(self, got: torch.Tensor, want: torch.Tensor, truth: torch.Tensor | None) -> float | None:
        """None where float64 cannot tell, as when it drew other random numbers or a value is not finite."""
        if truth is None or truth.shape != want.shape:
            return None
        rounding = max(torch.finfo(got.dtype).eps, torch.finfo(self._dtype).eps)
        got, want, truth = (_flat(each).double() for each in (got, want, truth))
        size, ours, eagers = (float(each.norm()) for each in (truth, got - truth, want - truth))
        if not (eagers < 0.25 * size and ours < float("inf")):
            return None
        # By luck, eager may round a few elements better than the dtype promises.
        return ours / max(eagers, rounding * size / 2)

    def fingerprints(self, outcome: Outcome) -> list[dict[str, Any]]:
        floor = _gradient_floor(outcome)
        found = []
        for path, tensor in list(outcome.tensors.items())[:_FINGERPRINT_TENSORS]:
            flat = _flat(tensor)
            values = _spread(flat, _FINGERPRINT_VALUES).double().tolist()
            magnitude = float(flat.double().abs_().nan_to_num_(0, 0, 0).mean()) if flat.numel() else 0.0
            rtol, atol = self._tolerances(tensor.dtype, tensor, floor if path.endswith(".grad") else 0)
            found.append(
                {"path": path, "shape": list(tensor.shape), "values": [*values, magnitude], "rtol": rtol, "atol": atol}
            )
        return found

    def _tolerances(self, dtype: torch.dtype, want: torch.Tensor, floor: float) -> tuple[float, float]:
        """The default absolute tolerance follows the size of the values, so that small outputs are checked too."""
        default = 0.0
        if dtype.is_floating_point or dtype.is_complex:
            default = max(_TOLERANCES.get(dtype.to_real(), 0.25), _TOLERANCES[self._dtype])
        rtol = default if self._rtol is None else self._rtol
        return rtol, default * max(_typical(want), floor, 1e-3) if self._atol is None else self._atol

    def _distance(self, got: torch.Tensor, want: torch.Tensor, rtol: float, atol: float) -> str | None:
        got, want = _flat(got), _flat(want).to(got.device)
        if got.dtype == want.dtype and torch.equal(got, want):
            return None
        wide = torch.float32 if got.is_floating_point() and got.element_size() <= 4 else torch.float64
        got, want = got.to(wide), want.to(wide)
        wrong = ~torch.isclose(got, want, rtol=rtol, atol=atol, equal_nan=True)
        if not wrong.any():
            return None
        # In half precision, fused kernels round less often than eager, and a few elements stray far.
        is_coarse = self._rtol is None and self._atol is None and rtol >= _TOLERANCES[torch.float16]
        if is_coarse and (got - want).double().norm() < rtol / 2 * want.double().norm():
            return None
        largest = float((got[wrong] - want[wrong]).abs().max())
        return (
            f"{int(wrong.sum())} of {wrong.numel()} elements, by up to {largest:.3g} (rtol {rtol:.2g}, atol {atol:.2g})"
        )


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_nested:
        tensor = torch.cat([part.flatten() for part in tensor.unbind()])
    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return (torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense).flatten()


def _spread(flat: torch.Tensor, count: int) -> torch.Tensor:
    """Steps of the golden ratio, which unlike even steps do not fall into one column."""
    if flat.numel() <= count:
        return flat
    fractions = (torch.arange(count, dtype=torch.float64, device=flat.device) * 0.6180339887498949).frac()
    return flat[(fractions * flat.numel()).long()]


def _typical(tensor: torch.Tensor) -> float:
    """The median magnitude, which masks filled with zeros or huge values do not move."""
    magnitudes = _spread(_flat(tensor), 1024).double().abs()
    magnitudes = magnitudes[(magnitudes > 0) & (magnitudes < 1e30)]
    return float(magnitudes.median()) if magnitudes.numel() else 0.0


def _gradient_floor(outcome: Outcome) -> float:
    """A gradient that is zero in theory, such as a key bias's, holds only the rounding error of the others."""
    return 0.05 * max((_typical(each) for path, each in outcome.tensors.items() if path.endswith(".grad")), default=0)
