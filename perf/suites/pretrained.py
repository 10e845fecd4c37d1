"""A model from the Hugging Face hub or from a folder, with its real weights. Its own code is never run."""

import functools
from typing import Any

import torch
import transformers

_SAMPLES_PER_STEP = 320  # of raw audio, for one position of a speech model


def model(name: str, head: bool = True) -> Any:
    config = _config(name)
    model_class = _model_class(config) if head else transformers.AutoModel
    loaded = model_class.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
    for part in loaded.modules():  # a decoder may hold its own copy of the config
        if isinstance(part, transformers.PreTrainedModel):
            part.config.use_cache = False
    return loaded


def inputs(name: str, batch: int, seq: int) -> dict[str, torch.Tensor]:
    config = _config(name)
    main = _model_class(config).main_input_name
    if main == "input_ids":
        tokens = torch.randint(config.get_text_config().vocab_size, (batch, seq))
        found = {main: tokens, "attention_mask": torch.ones_like(tokens)}
    elif main == "pixel_values":
        vision = getattr(config, "encoder", config)
        side = getattr(vision, "image_size", 224)
        shape = (side, side) if isinstance(side, int) else side
        found = {main: torch.randn(batch, getattr(vision, "num_channels", 3), *shape)}
    elif main == "input_values":
        found = {main: torch.randn(batch, seq * _SAMPLES_PER_STEP)}
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        found = {main: torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)}
    else:
        raise ValueError(f"{name} takes `{main}`, which Dr. Perf cannot make up. Write a case with its own `inputs`.")
    if config.is_encoder_decoder and (vocabulary := getattr(getattr(config, "decoder", config), "vocab_size", None)):
        found["decoder_input_ids"] = torch.randint(vocabulary, (batch, seq))
    return found


@functools.cache
def _config(name: str) -> Any:
    return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)


def _model_class(config: Any) -> Any:
    named = (getattr(transformers, each, None) for each in config.architectures or ())
    return next(filter(None, named), None) or transformers.MODEL_MAPPING[type(config)]
