"""Language models from transformers, built from their configs with random weights, so nothing is downloaded."""

import unittest
from typing import Any

import torch
import transformers


def model(architecture: str, config: dict[str, Any], depth_keys: list[str], layers: int, device: str) -> Any:
    model_class = _model_class(architecture)
    if architecture.startswith("GPTNeo"):
        config = {**config, "attention_types": [[["global", "local"], layers // 2], [["global"], layers % 2]]}
    settings = model_class.config_class(**config, **dict.fromkeys(depth_keys, layers))
    settings.use_cache = False
    with torch.device(device):  # initialising on the CPU takes 15 s for a billion weights
        return model_class(settings).to(device)


def inputs(architecture: str, config: dict[str, Any], batch: int, seq: int) -> dict[str, torch.Tensor]:
    vocabulary = _model_class(architecture).config_class(**config).vocab_size
    found = {"input_ids": torch.randint(vocabulary, (batch, seq))}
    if architecture.endswith("ForQuestionAnswering"):
        return {**found, **{name: torch.randint(seq, (batch,)) for name in ("start_positions", "end_positions")}}
    if architecture.endswith("ForSequenceClassification"):
        return {**found, "labels": torch.randint(2, (batch,))}
    found["labels"] = torch.randint(vocabulary, (batch, seq))
    if architecture.endswith("ForConditionalGeneration"):
        found["decoder_input_ids"] = torch.randint(vocabulary, (batch, seq))
    return found


def _model_class(architecture: str) -> Any:
    if not hasattr(transformers, architecture):
        raise unittest.SkipTest(f"transformers {transformers.__version__} has no {architecture}")
    return getattr(transformers, architecture)
