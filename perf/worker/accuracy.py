"""Compares the outcomes of two calls, and takes fingerprints for comparing trees."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .optimizer import Update
from .subject import Outcome

_TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}
# Against float64, the compiled program may err this many times as much as eager does.
_ERROR_RATIO = 3
# Where the right value is zero, both errors are rounding alone, and their ratio scatters widely.
_ERROR_RATIO_AT_ZERO = 30
_FINGERPRINT_VALUES = 16
_FINGERPRINT_TENSORS = 64


class TensorMismatch(NamedTuple):
    """One tensor that disagrees. `error` is the root mean square of the difference, in typical magnitudes."""

    path: str
    text: str
    error: float = math.inf


class Checker:
    def __init__(self, settings: dict[str, Any], dtype: torch.dtype) -> None:
        """`dtype` is the lowest precision that the case computes in."""
        self._rtol, self._atol = settings["rtol"], settings["atol"]
        self.dtype = dtype
        self._rounding: dict[str, float] = {}  # by path, what an element that is zero in theory may come to

    def difference(self, actual: Outcome, expected: Outcome, name: str) -> str | None:
        """Describes the first tensor that disagrees, if any does."""
        return next((each.text for each in self.differences(actual, expected, name)), None)

    def differences(
        self, actual: Outcome, expected: Outcome, name: str, exact: Callable[[], Outcome | None] = lambda: None
    ) -> Iterator[TensorMismatch]:
        """Yields each tensor that disagrees. `name` says where the expected values come from.

        With the default tolerances, the float64 outcome `exact` decides for any tensor outside float32's.
        """
        floor = _gradient_floor(expected)
        for path in {**expected.tensors, **actual.tensors}:
            got = actual.tensors.get(path, actual.untouched.get(path))
            want = expected.tensors.get(path, expected.untouched.get(path))
            if got is None or want is None:
                yield TensorMismatch(
                    path, f"{path} is missing, but {name} has it" if got is None else f"{name} has no {path}"
                )
            elif got.shape != want.shape:
                yield TensorMismatch(path, f"{path} has shape {list(got.shape)}, but {list(want.shape)} in {name}")
            elif name == "eager" and got.dtype != want.dtype:
                yield TensorMismatch(path, f"{path} is {got.dtype}, but {want.dtype} in {name}")
            elif distance := self._disagreement(path, got, want, floor if path.endswith(".grad") else 0, exact):
                yield TensorMismatch(path, f"{path} differs from {name}: {distance}", _error(got, want))

    def _disagreement(
        self, path: str, got: torch.Tensor, want: torch.Tensor, floor: float, exact: Callable[[], Outcome | None]
    ) -> str | None:
        rtol, atol = self._tolerances(path, got.dtype, want, floor)
        distance = self._distance(got, want, rtol, atol)
        if self._rtol is not None or self._atol is not None or not got.is_floating_point() or got.element_size() > 4:
            return distance
        tighter = _TOLERANCES[torch.float32] / rtol
        doubt = self._distance(got, want, rtol * tighter, atol * tighter) if tighter < 1 else distance
        outcome = exact() if doubt else None
        truth = outcome.tensors.get(path) if outcome else None
        if truth is None or truth.shape != want.shape:
            return distance
        epsilon = max(torch.finfo(got.dtype).eps, torch.finfo(self.dtype).eps)
        errors = _Errors.of(got, want, truth)
        if rounding := errors.rounding_of_a_zero(epsilon):
            self._rounding[path] = max(rounding, self._rounding.get(path, 0))
            return distance if errors.compiled > self._rounding[path] else None
        if (ratio := errors.ratio(epsilon)) is None:
            return distance
        against = f"{distance or doubt}; against float64 it errs {ratio:.1f} times as much"
        return against if ratio > _ERROR_RATIO else None

    def step_difference(self, update: Update) -> TensorMismatch | None:
        """Compares how far an optimiser step moved a tensor, which may be less than the tensor's own tolerance."""
        wide = torch.float64 if update.actual.element_size() >= 4 else torch.float32
        before, got, eager, exact = (_flat(each).to(wide) for each in update[1:])
        dtype = update.actual.dtype.to_real()
        rtol = _TOLERANCES.get(dtype, 0.25) if self._rtol is None else self._rtol
        rtol = max(rtol, _TOLERANCES[torch.float32])  # a compiled step computes its rates in float32
        moved, limits = (exact - before).abs(), torch.finfo(dtype)
        typical = _magnitude(moved)
        rounding = 2 * limits.eps * (before.abs() + limits.tiny) + _ERROR_RATIO * (eager - exact).abs()
        allowed = rtol * (moved + typical) + rounding + (self._atol or 0)
        error = (got - exact).abs()
        wrong = ~(error <= allowed) & allowed.isfinite()  # where eager overflows, nothing is known
        if not wrong.any():
            return None
        text = (
            f"{update.path} differs from eager's step: {int(wrong.sum())} of {wrong.numel()} elements, "
            f"by up to {float(error[wrong].max()):.3g}, where the step is about {typical:.3g}"
        )
        relative = _root_mean_square(error.masked_fill(~wrong, 0)) / max(typical, limits.tiny)
        return TensorMismatch(update.path, text[0].upper() + text[1:], math.inf if math.isnan(relative) else relative)

    def fingerprints(self, outcome: Outcome) -> list[dict[str, Any]]:
        floor = _gradient_floor(outcome)
        found = []
        for path, tensor in list(outcome.tensors.items())[:_FINGERPRINT_TENSORS]:
            flat = _flat(tensor)
            values = subsample(flat, _FINGERPRINT_VALUES).double().tolist()
            magnitude = float(flat.double().abs_().nan_to_num_(0, 0, 0).mean()) if flat.numel() else 0.0
            rtol, atol = self._tolerances(path, tensor.dtype, tensor, floor if path.endswith(".grad") else 0)
            found.append(
                {"path": path, "shape": list(tensor.shape), "values": [*values, magnitude], "rtol": rtol, "atol": atol}
            )
        return found

    def _tolerances(self, path: str, dtype: torch.dtype, want: torch.Tensor, floor: float) -> tuple[float, float]:
        """The rtol and atol for a tensor. The default atol scales with the values, so small outputs are checked too."""
        default = 0.0
        if dtype.is_floating_point or dtype.is_complex:
            default = max(_TOLERANCES.get(dtype.to_real(), 0.25), _TOLERANCES[self.dtype])
        rtol = default if self._rtol is None else self._rtol
        atol = max(default * max(_magnitude(want), floor, 1e-3), self._rounding.get(path, 0))
        return rtol, atol if self._atol is None else self._atol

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


class _Errors(NamedTuple):
    """Root mean squares: of the float64 result, and of the compiled and the eager result's distance from it."""

    truth: float
    compiled: float
    eager: float

    @staticmethod
    def of(got: torch.Tensor, want: torch.Tensor, truth: torch.Tensor) -> "_Errors":
        got, want, truth = (_flat(each).double() for each in (got, want, truth))
        return _Errors(*map(_root_mean_square, (truth, got - truth, want - truth)))

    def ratio(self, epsilon: float) -> float | None:
        """The compiled error over eager's. None if float64 drew other random numbers or a value is not finite."""
        if not (self.eager < 0.25 * self.truth and self.compiled < math.inf):
            return None
        # By luck, eager may round a few elements better than the dtype promises.
        return self.compiled / max(self.eager, epsilon * self.truth / 2)

    def rounding_of_a_zero(self, epsilon: float) -> float | None:
        """The error that rounding explains in a value that is zero in theory. None for any other value."""
        if not (0.25 * self.truth <= self.eager < math.inf and self.truth < 1e-3 * self.compiled < math.inf):
            return None
        # Eager may hit zero by luck. What is left in float64, scaled up, then shows how much rounding there is.
        scaled = min(self.truth * epsilon / torch.finfo(torch.float64).eps, 100 * epsilon)
        return _ERROR_RATIO_AT_ZERO * max(self.eager, scaled)


def _root_mean_square(flat: torch.Tensor) -> float:
    return float(flat.norm()) / math.sqrt(max(flat.numel(), 1))


def _error(got: torch.Tensor, want: torch.Tensor) -> float:
    got, flat = _flat(got).double(), _flat(want).to(got.device).double()
    agrees = (got == flat) | (got.isnan() & flat.isnan())
    error = _root_mean_square((got - flat).masked_fill_(agrees, 0)) / max(_magnitude(want), 1e-3)
    return error if math.isfinite(error) else math.inf


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_nested:
        tensor = torch.cat([part.flatten() for part in tensor.unbind()])
    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return (torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense).flatten()


def subsample(flat: torch.Tensor, count: int) -> torch.Tensor:
    """Samples `count` elements in golden-ratio steps, which unlike even steps do not fall into one column."""
    if flat.numel() <= count:
        return flat
    fractions = (torch.arange(count, dtype=torch.float64, device=flat.device) * 0.6180339887498949).frac()
    return flat[(fractions * flat.numel()).long()]


def _magnitude(tensor: torch.Tensor) -> float:
    """The median magnitude, which masks filled with zeros or huge values do not move."""
    magnitudes = subsample(_flat(tensor), 1024).double().abs()
    magnitudes = magnitudes[(magnitudes > 0) & (magnitudes < 1e30)]
    return float(magnitudes.median()) if magnitudes.numel() else 0.0


def _gradient_floor(outcome: Outcome) -> float:
    """The least scale for a gradient's atol. One that is zero in theory holds the others' rounding error."""
    return 0.05 * max((_magnitude(each) for path, each in outcome.tensors.items() if path.endswith(".grad")), default=0)
