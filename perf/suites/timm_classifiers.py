"""Image models from timm, with random weights, so nothing is downloaded."""

import importlib
import unittest
from typing import Any

import torch

try:
    timm = importlib.import_module("timm")
except (ImportError, RuntimeError) as error:  # a torchvision that was built for another torch raises the latter
    raise ImportError(
        f"timm cannot be imported ({error}). Install drperf[timm], with a torchvision that was built for this torch."
    ) from None


def model(name: str, device: str, stack: str | None = None, layers: int | None = None) -> Any:
    """The model, with only the first `layers` of the blocks at the path `stack`."""
    try:
        with torch.device(device):
            built = timm.create_model(name, pretrained=False)
    except RuntimeError as error:
        if str(error).startswith(("Unknown model", "Invalid pretrained tag")):
            raise unittest.SkipTest(f"timm {timm.__version__} has no {name}") from None
        raise
    if stack is not None and layers is not None:
        blocks: Any = built.get_submodule(stack)
        if layers > len(blocks):
            raise ValueError(f"{name} has only {len(blocks)} layers. Lower `layers`.")
        del blocks[layers:]
    return built.to(device)


def inputs(batch: int, pixels: int) -> tuple[torch.Tensor]:
    return (torch.randn(batch, 3, pixels, pixels),)
