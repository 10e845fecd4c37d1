"""Small programs that each stress one part of the compiler, or of a compiled call."""

from collections.abc import Callable
from typing import Any

import torch

Program = Callable[[torch.Tensor], torch.Tensor]
WIDTH = 8


def vector(batch: int) -> tuple[torch.Tensor]:
    return (torch.randn(batch, WIDTH),)


def add_loop(steps: int) -> Program:
    def program(x: torch.Tensor) -> torch.Tensor:
        total = x
        for step in range(steps):
            total = total + x if step % 3 == 0 else total.sin()
        return total

    return program


def many_locals(steps: int) -> Any:
    """A traced function as `make_fx` writes one, with a local for each addition. Dynamo copies those on every call."""
    graph = torch.fx.Graph()
    total = x = graph.placeholder("x")
    for _ in range(steps):
        total = graph.call_function(torch.add, (total, x))
    graph.output(total)
    return torch.fx.GraphModule(torch.nn.Module(), graph)


def mm_loop(steps: int, device: str, dtype: torch.dtype) -> Program:
    rotation = torch.linalg.qr(torch.randn(WIDTH, WIDTH))[0].to(device, dtype)

    def program(x: torch.Tensor) -> torch.Tensor:
        for _ in range(steps):
            x = x @ rotation
        return x

    return program


def list_of_linears(steps: int) -> torch.nn.Module:
    return torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(steps)))


def symint_sum(steps: int) -> Program:
    def program(x: torch.Tensor) -> torch.Tensor:
        return x * sum(x.shape[0] * step + 1 for step in range(steps))

    return program


def sum_floordiv(steps: int) -> Program:
    def program(x: torch.Tensor) -> torch.Tensor:
        return x * sum((x.shape[0] + step) // (step + 2) for step in range(steps))

    return program
