"""The two steps of generation on a static KV cache, for models that are built from their configs with random weights.

Prefill reads a prompt into an empty cache. Decode reads one more token, with the prompt's keys and values in the cache.
"""

import inspect
import unittest
from typing import Any

import torch
import transformers


class NextToken(torch.nn.Module):
    """Writes the tokens to the cache, and returns the logits of the next token of each sequence."""

    def __init__(self, generator: Any) -> None:
        super().__init__()
        self.generator = generator
        takes = inspect.signature(generator.forward).parameters
        self.cache_argument = "cache" if "cache" in takes else "past_key_values"  # transformers renamed it
        self.options = {"use_cache": True, **({"logits_to_keep": 1} if "logits_to_keep" in takes else {})}

    def forward(self, cache: Any, **inputs: Any) -> Any:
        return self.generator(**inputs, **{self.cache_argument: cache}, **self.options).logits[:, -1]


def model(architecture: str, config: dict[str, Any], layers: int, vocab: int, device: str) -> NextToken:
    settings = _settings(architecture, config, layers, vocab)
    with torch.device(device):
        return NextToken(getattr(transformers, architecture)(settings).to(device))


def inputs(
    architecture: str,
    config: dict[str, Any],
    step: str,
    batch: int,
    seq: int,
    context: int,
    layers: int,
    vocab: int,
    device: str,
    dtype: torch.dtype,
) -> dict[str, Any]:
    past, new = (0, seq) if step == "prefill" else (seq, 1)
    if past + new > context:
        raise ValueError(f"{past + new} tokens do not fit in a cache of {context}. Raise `context`, or lower `seq`.")
    settings = _settings(architecture, config, layers, vocab)
    tokens = torch.randint(vocab, (batch, new), device=device)
    positions = torch.arange(past, past + new, device=device)[None]
    cache = _cache(settings, batch, context, past, device, dtype)
    if not settings.is_encoder_decoder:
        return {"cache": cache, "input_ids": tokens, "position_ids": positions}

    # Prefill encodes 30 s of audio, and caches its keys and values. Decode only reads them.
    frames = settings.max_source_positions
    heard = _cache(settings, batch, frames, 0 if step == "prefill" else frames, device, dtype)
    audio: dict[str, Any]
    if step == "prefill":
        audio = {"input_features": torch.randn(batch, settings.num_mel_bins, 2 * frames, device=device, dtype=dtype)}
    else:
        audio = {"encoder_outputs": (torch.randn(batch, frames, settings.d_model, device=device, dtype=dtype),)}
    both = transformers.EncoderDecoderCache(cache, heard)
    return {"cache": both, "decoder_input_ids": tokens, "decoder_position_ids": positions, **audio}


def _settings(architecture: str, config: dict[str, Any], layers: int, vocab: int) -> Any:
    if not hasattr(transformers, architecture):
        raise unittest.SkipTest(f"transformers {transformers.__version__} has no {architecture}")
    depth_keys = ("encoder_layers", "decoder_layers") if architecture.startswith("Whisper") else ("num_hidden_layers",)
    special_tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}  # inside any vocabulary
    return getattr(transformers, architecture).config_class(
        **{**special_tokens, **config, **dict.fromkeys(depth_keys, layers), "vocab_size": vocab}
    )


def _cache(settings: Any, batch: int, capacity: int, filled: int, device: str, dtype: torch.dtype) -> Any:
    """An allocated static cache, whose first `filled` positions hold random keys and values."""
    heads = getattr(settings, "num_key_value_heads", settings.num_attention_heads)
    width = getattr(settings, "head_dim", None) or settings.hidden_size // settings.num_attention_heads
    cache = transformers.StaticCache(config=settings, max_cache_len=capacity)
    cache.early_initialization(batch, heads, width, dtype, torch.device(device))
    for index, layer in enumerate(cache.layers):
        if filled:
            cache.update(*torch.randn(2, batch, heads, filled, width, device=device, dtype=dtype), index)
        # No step reads this integer. As it follows `batch`, the proof would blame any recompile on it.
        vars(layer).pop("batch_size", None)
    return cache
