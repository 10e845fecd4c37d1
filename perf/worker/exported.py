"""Compiles a case with `torch.export`, and then AOTInductor or ONNX Runtime."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from . import onnx_runtime, shape_spec, work
from .dimensions import Mark, Slot, arguments_in, lengths_in
from .faults import Failure, blamed_on, fault
from .implementation import Implementation
from .internals import specs
from .internals.exporting import ahead_of_time, flatten, has_unbacked, options_of_mode
from .proof import became_backed, export_failure, pinned
from .sample import SampleBuilder, ShapesVerdict
from .subject import Call, Function, Outcome
from .target import Target
from .tensors import tensors_in

BACKENDS = ("aot_inductor", "onnxruntime")
Refill = Callable[[Sequence[Any]], Any]


def require_mode(backend: str, mode: str) -> None:
    """Skips the cell if its backend is an exporter that cannot give the mode."""
    if backend in BACKENDS and mode == "unbacked" and not specs.export_takes_spec():
        raise _skip(f"In torch {torch.__version__}, torch.export takes no shape spec, so its sizes are always backed")


def _tensors_of(value: Any) -> tuple[list[torch.Tensor], Refill]:
    """The tensors in a value, and a function that rebuilds the value around other tensors."""
    leaves, unflatten = flatten(value)
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    constants = [None if at in places else leaf for at, leaf in enumerate(leaves)]

    def refill(tensors: Sequence[Any]) -> Any:
        filled = list(constants)
        for at, tensor in zip(places, tensors, strict=True):
            filled[at] = tensor
        return unflatten(filled)

    return [leaves[at] for at in places], refill


class _Flat(torch.nn.Module):
    """Wraps a model to take and return only tensors, which every exporter accepts."""

    def __init__(self, model: Function, arguments: Refill, on_result: Callable[[Refill], None]) -> None:
        super().__init__()
        self.model, self._arguments, self._on_result = model, arguments, on_result

    def forward(self, tensors: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        args, kwargs = self._arguments(tensors)
        result = self.model(*args, **kwargs)
        for leaf in flatten(result)[0]:
            if not isinstance(leaf, torch.Tensor) and tensors_in(leaf):
                raise _skip(f"It returns tensors inside a `{type(leaf).__name__}`, which torch.export cannot open")
        outputs, refill = _tensors_of(result)
        self._on_result(refill)
        return tuple(outputs)


class Exported(Implementation):
    def __init__(self, target: Target, mode: str, marks: list[Mark], sample: SampleBuilder) -> None:
        self._target, self._mode, self._marks, self._sample = target, mode, marks, sample

    def make(self, call: Call) -> tuple[Outcome, float]:
        subject, started = call.subject, time.perf_counter()
        tensors, arguments = _tensors_of((call.args, call.kwargs))
        dims = self._dimensions(call, tensors)
        is_unbacked = self._mode == "unbacked" and bool(dims)
        shapes = _unbacked_shapes(tensors, dims) if is_unbacked else _backed_shapes(tensors, dims)
        results: list[Refill] = []
        call.restore()
        with blamed_on("compile"), _classified(), work.counted(), torch.no_grad(), subject.precision():
            flat = _Flat(self._target.entry, arguments, lambda refill: results.append(refill))
            exported = torch.export.export(flat, (tensors,), dynamic_shapes=shapes, strict=False)
            self._sample.set_shapes(_proof(exported, dims, is_unbacked))
            run = self._load(exported, subject.case, subject.device)
        result = results[-1]
        self.timed = lambda *args, **kwargs: result(run(_tensors_of((args, kwargs))[0]))
        self._sample.set(graphs=1, graph_breaks=0)
        seconds = time.perf_counter() - started
        outcome = call.check(self.timed)
        return outcome, seconds + outcome.seconds

    def _dimensions(self, call: Call, tensors: list[torch.Tensor]) -> list[tuple[Mark, int, int]]:
        """Each mark with its tensor's index and its dimension."""
        if not self._target.is_whole:
            raise _skip("An exported model runs whole, so it cannot have a `target` or an `entry` around it")
        indices = {id(tensor): at for at, tensor in enumerate(tensors)}
        given = arguments_in(call.args, call.kwargs)
        dims = []
        for mark in self._marks:
            if mark.slot.dim is None or id(given[mark.slot.path]) not in indices:
                raise _skip(f"{mark.slot} follows a dynamic size, but is no tensor that torch.export takes as an input")
            dims.append((mark, indices[id(given[mark.slot.path])], mark.slot.dim))
        return dims

    def _load(self, exported: Any, case: dict[str, Any], device: str) -> Callable[[list[torch.Tensor]], Any]:
        folder = Path(tempfile.mkdtemp())
        if case["backend"] == "onnxruntime":
            return onnx_runtime.session(exported, device, folder / "model.onnx")
        options = {**options_of_mode(case["compile"]["mode"]), **case["compile"]["options"]}
        return ahead_of_time(exported, options, folder / "model.pt2")  # type: ignore[no-any-return]


def _backed_shapes(tensors: list[torch.Tensor], dims: list[tuple[Mark, int, int]]) -> Any:
    return ([{dim: torch.export.Dim.AUTO for _, at, dim in dims if at == index} for index in range(len(tensors))],)


def _unbacked_shapes(tensors: list[torch.Tensor], dims: list[tuple[Mark, int, int]]) -> Any:
    """The shape spec of `_Flat.forward`."""
    marks = [replace(mark, slot=Slot(0, f"args[0][{at}]", dim)) for mark, at, dim in dims]
    source = shape_spec.source(marks, lengths_in((tensors,), {}), ["tensors"])
    assert source
    return shape_spec.built(source)


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        raise export_failure(error) from error


def _proof(exported: Any, dims: list[tuple[Mark, int, int]], is_unbacked: bool) -> ShapesVerdict:
    names = exported.graph_signature.user_inputs
    inputs = [node.meta["val"] for node in exported.graph.nodes if node.op == "placeholder" and node.name in names]
    for mark, at, dim in dims:
        if (length := str(inputs[at].shape[dim])).isdigit():
            return pinned(mark, length)
        if is_unbacked and not has_unbacked(inputs[at].shape[dim]):
            return became_backed(mark)
    return ShapesVerdict("verified" if dims else None)


def _skip(reason: str) -> Failure:
    return Failure(fault("skip", reason), "skipped")
