"""Compiles a known function at a worker's start, to show that the hooks into this torch still work."""

from contextlib import suppress
from typing import Any

import torch

from . import marks
from .access import broken_hook, hooked, required
from .recorder import REFUSED_RECOMPILE, Recorder


def _known(ranged: torch.Tensor, pinned: torch.Tensor, unbacked: torch.Tensor) -> Any:
    result = (ranged + 1, pinned + 1, unbacked + 1) if ranged.shape[0] < 9 and pinned.shape[0] == 5 else None
    if ranged.any():  # a graph break
        return result
    return None


def check_hooks(recorder: Recorder) -> None:
    """Raises a Failure that names the first hook that saw nothing. It leaves no trace in the compiler.

    Only the hooks are tested. If the compiler itself fails or is turned off, the case will show that.
    """
    tensors = [torch.ones(length) for length in (3, 5, 7)]
    marks.mark_backed(tensors[0], 0)
    marks.mark_backed(tensors[1], 0)
    marks.mark_unbacked(tensors[2], 0, "length", 1, None)
    graphs = []

    def backend(graph: Any, _inputs: Any) -> Any:
        graphs.append(graph)
        return graph.forward

    compiled = torch.compile(_known, backend=backend)
    with suppress(Exception):
        compiled(*tensors)
    if graphs:
        _check_recorded(recorder, tensors)
        _check_refusal(compiled, tensors)
    recorder.forget()


def _check_recorded(recorder: Recorder, tensors: list[torch.Tensor]) -> None:
    with hooked("ShapeEnv.create_unbacked_symint"):
        unknown = required("torch.fx.experimental.symbolic_shapes", "ShapeEnv")().create_unbacked_symint()
    with suppress(RuntimeError):
        bool(unknown > 3)
    recorder.require_intact()
    seen = {
        "OutputGraph.call_user_compiler": recorder.graphs,
        "TracingContext.tensor_to_context": any(id(tensors[0]) in graph.tensors for graph in recorder.graphs),
        "ShapeEnv._make_data_dependent_error": recorder.undecidable,
        "get_compilation_metrics": recorder.frames(),
        "graph_break_reasons": recorder.breaks(),
    }
    for name, found in seen.items():
        if not found:
            raise broken_hook(name, "shows nothing of a known function")
    recorder.graphs[0].guards()


def _check_refusal(compiled: Any, tensors: list[torch.Tensor]) -> None:
    with hooked("set_stance"), torch.compiler.set_stance("fail_on_recompile"):
        try:
            compiled(tensors[0].double(), *tensors[1:])
        except RuntimeError as error:
            if REFUSED_RECOMPILE in str(error):
                return
    raise broken_hook("fail_on_recompile", "does not refuse a recompile as it used to")
