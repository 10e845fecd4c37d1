"""Writes the model's source lines into Inductor's generated code, as a comment over each kernel's launch.

torch has such tables too, but its setting for them changes the compile's time and cache keys, and the tables are
not filled when code comes from the cache.
"""

import functools
import json
import linecache
import sys
from contextlib import suppress
from typing import Any

from ..faults import innermost, places_in_text, relative
from .access import around, private

SOURCE_COMMENT = "# source: "
_NAME = "set_kernel_post_grad_provenance_tracing"
_MAX_LINES = 40


def comment_launches() -> None:
    for module in ("debug", "codegen.cpp", "codegen.triton"):
        around(sys.modules.get(f"torch._inductor.{module}"), _NAME, _on_launch)


def _on_launch(original: Any, nodes: Any, *args: Any, **kwargs: Any) -> Any:
    with suppress(AttributeError):  # then the time is shown by kernel alone
        graph = private("torch._inductor.virtualized", "V").graph
        if not (graph.cpp_wrapper or getattr(graph, "fx_wrapper", False)):
            for comment in [*dict.fromkeys(filter(None, map(_comment, _stack_traces(nodes))))][:_MAX_LINES]:
                graph.wrapper_code.writeline(comment)
    return original(nodes, *args, **kwargs)


def _stack_traces(nodes: Any) -> list[str]:
    if not isinstance(nodes, (list, tuple)):
        return list(nodes.get_stack_traces())
    parts = (part for node in nodes if hasattr(node, "node") for part in node.get_nodes())
    return [trace for part in parts if part.node is not None for trace in part.node.get_stack_traces()]


@functools.cache
def _comment(stack_trace: str) -> str | None:
    if (place := innermost(places_in_text(stack_trace))) is None:
        return None
    return SOURCE_COMMENT + json.dumps([relative(place[0]), place[1], linecache.getline(*place).strip()[:200]])
