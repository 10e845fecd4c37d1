"""The models of the `generation` suite: the shapes of published models, and the sizes that each device gets."""

from dataclasses import dataclass
from typing import Any

from drperf.perf.model.case import Device

STEPS = ("prefill", "decode")
# A full vocabulary would be most of the weights and time of a model with two layers.
_CPU_SIZES = {"batch": 2, "seq": 32, "context": 256, "layers": 2, "vocab": 8192}


@dataclass(frozen=True)
class Generator:
    """One model's settings, with its sizes on a GPU. `seq` is the prompt's length, and `context` the cache's.

    PyTorch's own benchmark gives text models 1,000 tokens, and a cache with room for 2,000 more.
    """

    architecture: str
    layers: int
    vocab: int
    config: dict[str, Any]
    seq: int = 1000
    context: int = 3000

    def settings(self, step: str, device: Device) -> dict[str, Any]:
        sizes = {"batch": 8, "seq": self.seq, "context": self.context, "layers": self.layers, "vocab": self.vocab}
        if device != "cuda":
            sizes = {name: min(value, _CPU_SIZES[name]) for name, value in sizes.items()}
        # transformers takes a prompt of one token for a decode step. There `seq` is the length of no tensor.
        dynamic = {"batch": {}, "seq": {"min": 2, "max": sizes["context"]}} if step == "prefill" else {"batch": {}}
        args = {"architecture": self.architecture, "config": {**self.config}, "step": step}
        return {"args": args, "sizes": sizes, "dynamic": dynamic}


def _decoder(width: int, inner: int, heads: int, cached_heads: int, **more: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": cached_heads,
        "tie_word_embeddings": True,
        **more,
    }


_WHISPER_TINY = {
    "d_model": 384,
    "encoder_attention_heads": 6,
    "decoder_attention_heads": 6,
    "encoder_ffn_dim": 1536,
    "decoder_ffn_dim": 1536,
    "decoder_start_token_id": 1,
}

MODELS = {
    # Llama 3.2 1B
    "Llama": Generator("LlamaForCausalLM", 16, 128_256, _decoder(2048, 8192, 32, 8)),
    # Qwen3 0.6B
    "Qwen": Generator("Qwen3ForCausalLM", 28, 151_936, _decoder(1024, 3072, 16, 8, head_dim=128)),
    # Gemma 2 2B, in which every other layer has a sliding window
    "Gemma": Generator("Gemma2ForCausalLM", 26, 256_000, _decoder(2304, 9216, 8, 4, head_dim=256)),
    # Granite 3.1 1B-A400M. PyTorch's mixture of experts, gpt-oss-20b, has 80 GB of weights in float32.
    "GraniteMoe": Generator(
        "GraniteMoeForCausalLM", 24, 49_155, _decoder(1024, 512, 16, 8, num_local_experts=32, num_experts_per_tok=8)
    ),
    # Whisper tiny. Its prompt is the four tokens that choose the language and the task.
    "Whisper": Generator("WhisperForConditionalGeneration", 4, 51_865, _WHISPER_TINY, seq=4, context=448),
}
