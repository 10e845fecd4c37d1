"""Language models from transformers, built from their configs with random weights, so nothing is downloaded."""

from typing import Any

import torch
import transformers


def model(architecture: str, config: dict[str, Any], depth_keys: list[str], layers: int) -> Any:
    kind = getattr(transformers, architecture)
    settings = kind.config_class(**config, **dict.fromkeys(depth_keys, layers))
    settings.use_cache = False
    return kind(settings)


def inputs(architecture: str, config: dict[str, Any], batch: int, seq: int) -> dict[str, torch.Tensor]:
    vocabulary = getattr(transformers, architecture).config_class(**config).vocab_size
    names = ["input_ids", "labels"]
    if architecture.endswith("ForConditionalGeneration"):
        names.append("decoder_input_ids")
    return {name: torch.randint(vocabulary, (batch, seq)) for name in names}
