"""The built-in suites as config entries. Imports no torch."""

from dataclasses import dataclass, field
from typing import Any

from perf.case import Device
from perf.errors import InputError


@dataclass(frozen=True)
class HuggingFaceModel:
    """A transformers class with its config. `batch` and `seq` are those of PyTorch's own benchmark on GPUs."""

    architecture: str
    batch: int
    seq: int
    layers: int
    cpu_layers: int | None = None
    cpu_seq: int = 128
    depth_keys: tuple[str, ...] = ("num_hidden_layers",)
    config: dict[str, Any] = field(default_factory=dict)

    def entry(self, name: str, device: Device) -> dict[str, Any]:
        if device == "cuda":
            sizes = {"batch": self.batch, "seq": self.seq, "layers": self.layers}
        else:
            sizes = {"batch": 2, "seq": self.cpu_seq, "layers": self.cpu_layers or self.layers}
        return {
            "name": name,
            "model": "@huggingface:model",
            "inputs": "@huggingface:inputs",
            "args": {"architecture": self.architecture, "config": {**self.config}, "depth_keys": [*self.depth_keys]},
            "sizes": sizes,
            "dynamic": ["batch"],
        }


HUGGINGFACE = {
    "AlbertForMaskedLM": HuggingFaceModel("AlbertForMaskedLM", batch=4, seq=512, layers=12, cpu_layers=1),
    "AllenaiLongformerBase": HuggingFaceModel(
        "LongformerForMaskedLM",
        batch=4,
        seq=1024,
        layers=12,
        cpu_layers=2,
        cpu_seq=512,  # anything shorter is padded to the attention window
        config={"vocab_size": 50265, "max_position_embeddings": 4098, "type_vocab_size": 1, "layer_norm_eps": 1e-5},
    ),
    "BartForCausalLM": HuggingFaceModel(
        "BartForCausalLM", batch=4, seq=1024, layers=12, depth_keys=("decoder_layers",)
    ),
    "BertForMaskedLM": HuggingFaceModel("BertForMaskedLM", batch=16, seq=512, layers=12),
    "BlenderbotForCausalLM": HuggingFaceModel(
        "BlenderbotForCausalLM", batch=4, seq=128, layers=24, cpu_layers=2, depth_keys=("decoder_layers",)
    ),
    "DistilBertForMaskedLM": HuggingFaceModel(
        "DistilBertForMaskedLM", batch=128, seq=128, layers=6, depth_keys=("n_layers",)
    ),
    "T5Small": HuggingFaceModel(
        "T5ForConditionalGeneration",
        batch=4,
        seq=1024,
        layers=6,
        depth_keys=("num_layers", "num_decoder_layers"),
        config={"decoder_start_token_id": 0},
    ),
}

SUITES = {"huggingface": HUGGINGFACE}


def suite_entries(suite: str, device: Device) -> list[dict[str, Any]]:
    """The suite's cases, as they would be written under `cases` in the config."""
    if suite not in SUITES:
        raise InputError(f"There is no suite named {suite!r}. Choose from: {', '.join(SUITES)}.")
    return [model.entry(name, device) for name, model in SUITES[suite].items()]
