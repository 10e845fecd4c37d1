"""The non-generative models of PyTorch's own benchmark, with the batch sizes and lengths that it uses on GPUs."""

from dataclasses import dataclass, field, replace
from typing import Any

from drperf.perf.model.case import Device


@dataclass(frozen=True)
class Transformer:
    """One model's settings. `cpu_layers` shortens a model that would be too large or slow on a CPU."""

    batch: int
    seq: int
    layers: int
    cpu_layers: int | None = None
    depth_keys: tuple[str, ...] = ("num_hidden_layers",)
    architecture: str = ""
    config: dict[str, Any] = field(default_factory=dict)
    cpu_seq: int = 128

    def settings(self, device: Device) -> dict[str, Any]:
        if device == "cuda":
            sizes = {"batch": self.batch, "seq": self.seq, "layers": self.layers}
        else:
            sizes = {"batch": min(2, self.batch), "seq": self.cpu_seq, "layers": self.cpu_layers or self.layers}
        args = {"architecture": self.architecture, "config": {**self.config}, "depth_keys": [*self.depth_keys]}
        return {"args": args, "sizes": sizes}


_DECODER = ("decoder_layers",)
_BOTH = ("encoder_layers", "decoder_layers")
_T5 = ("num_layers", "num_decoder_layers")
_PADDED = {"pad_token_id": 0}
_STARTED = {"decoder_start_token_id": 0}
_LONGFORMER = {"vocab_size": 50265, "max_position_embeddings": 4098, "type_vocab_size": 1, "layer_norm_eps": 1e-5}

_MODELS = {
    "AlbertForMaskedLM": Transformer(4, 512, 12, 1),
    # Anything shorter than 512 is padded to the attention window.
    "AllenaiLongformerBase": Transformer(
        4, 1024, 12, 2, architecture="LongformerForMaskedLM", config=_LONGFORMER, cpu_seq=512
    ),
    "BartForCausalLM": Transformer(4, 1024, 12, 2, _DECODER),
    "BertForMaskedLM": Transformer(16, 512, 12),
    "BlenderbotForCausalLM": Transformer(4, 128, 24, 2, _DECODER),
    "BlenderbotForConditionalGeneration": Transformer(16, 128, 24, 2, _DECODER),
    "DebertaV2ForMaskedLM": Transformer(2, 512, 24, 2),
    "DistilBertForMaskedLM": Transformer(128, 128, 6, None, ("n_layers",)),
    "DistillGPT2": Transformer(16, 512, 6, None, ("n_layer",), "GPT2LMHeadModel"),
    "ElectraForCausalLM": Transformer(32, 512, 12),
    "GPT2ForSequenceClassification": Transformer(4, 1024, 12, None, ("n_layer",), config=_PADDED),
    "GPTJForCausalLM": Transformer(1, 128, 28, 1, ("n_layer",)),
    "GPTJForQuestionAnswering": Transformer(1, 128, 28, 1, ("n_layer",)),
    "GPTNeoForCausalLM": Transformer(32, 128, 24, 2, ("num_layers",)),
    "GPTNeoForSequenceClassification": Transformer(32, 128, 24, 2, ("num_layers",), config=_PADDED),
    "GoogleFnet": Transformer(16, 512, 12, architecture="FNetForMaskedLM"),
    "LayoutLMForMaskedLM": Transformer(16, 512, 12),
    "M2M100ForConditionalGeneration": Transformer(16, 128, 12, 2, _BOTH),
    "MBartForCausalLM": Transformer(4, 1024, 12, 2, _DECODER),
    "MT5ForConditionalGeneration": Transformer(16, 128, 8, 2, _T5),
    "MegatronBertForCausalLM": Transformer(4, 512, 24, 2),
    "MobileBertForMaskedLM": Transformer(128, 128, 24),
    "OPTForCausalLM": Transformer(2, 2048, 12),
    "PLBartForCausalLM": Transformer(8, 1024, 6, None, _DECODER),
    "PegasusForCausalLM": Transformer(32, 128, 12, 2, _DECODER),
    # Its positions start after the padding index.
    "RobertaForCausalLM": Transformer(16, 512, 12, config={"max_position_embeddings": 514}),
    "T5ForConditionalGeneration": Transformer(4, 1024, 6, None, _T5, config=_STARTED),
    "T5Small": Transformer(4, 1024, 6, None, _T5, "T5ForConditionalGeneration", _STARTED),
    "TrOCRForCausalLM": Transformer(32, 256, 12, 2, _DECODER),
    "XGLMForCausalLM": Transformer(8, 128, 24, 2, ("num_layers",)),
    "XLNetLMHeadModel": Transformer(8, 512, 24, 2, ("n_layer",)),
    "YituTechConvBert": Transformer(16, 512, 12, architecture="ConvBertForMaskedLM"),
}
# PyTorch's own benchmark skips these. On a GPU they run only when they are named.
SKIPPED_UPSTREAM = (
    "BlenderbotForConditionalGeneration",
    "DebertaV2ForMaskedLM",
    "GPTJForCausalLM",
    "GPTJForQuestionAnswering",
    "GPTNeoForCausalLM",
    "GPTNeoForSequenceClassification",
)
MODELS = {name: replace(model, architecture=model.architecture or name) for name, model in _MODELS.items()}
