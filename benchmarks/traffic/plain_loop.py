"""python -m benchmarks.traffic.plain_loop MODEL INPUTS MODE < requests: a user's own loop, with nothing of Dr. Perf.

Prints the numbers of the requests at which torch called its backend.
"""

import json
import sys
from typing import Any

import torch
import torch.fx.experimental._config
from torch._dynamo.decorators import mark_unbacked

from benchmarks.traffic import models


def main(name: str, inputs: str, mode: str) -> None:
    compiled_at, number = set[int](), 0

    def counting(graph: torch.fx.GraphModule, example: list[torch.Tensor]) -> Any:
        compiled_at.add(number)
        return torch._dynamo.lookup_backend("aot_eager")(graph, example)

    model = getattr(models, name)()
    compiled = torch.compile(model.eval() if isinstance(model, torch.nn.Module) else model, backend=counting)
    torch.fx.experimental._config.backed_size_oblivious = mode == "size_oblivious"
    for request in json.load(sys.stdin):
        number += 1
        (x,) = getattr(models, inputs)(**request)
        for dim in (0, 1) if mode != "auto" else ():
            if mode == "unbacked":
                mark_unbacked(x, dim, hint_override=x.shape[dim], shape_id=str(dim), min=1)
            else:
                torch._dynamo.maybe_mark_dynamic(x, dim)
        with torch.no_grad():
            compiled(x)
    json.dump(sorted(compiled_at), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
