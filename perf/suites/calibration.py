"""The small model that `drperf calibrate` measures on every machine."""

import torch


def model(width: int) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(width, 4 * width), torch.nn.GELU(), torch.nn.Linear(4 * width, width))


def inputs(batch: int, width: int) -> tuple[torch.Tensor]:
    return (torch.randn(batch, width),)
