"""Image classifiers from transformers, built from their default configs with random weights."""

from typing import Any

import torch
import transformers


def model(family: str, device: str) -> Any:
    model_class = getattr(transformers, f"{family}ForImageClassification")
    with torch.device(device):
        return model_class(model_class.config_class(num_labels=1000)).to(device)


def inputs(batch: int) -> dict[str, torch.Tensor]:
    return {"pixel_values": torch.randn(batch, 3, 224, 224), "labels": torch.randint(1000, (batch,))}
