"""Ten small models that meet sizes in different ways. Each takes a batch of sequences, but for the last two."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

WIDTH = 16
Model = Callable[..., Any]


def mlp() -> Model:
    return nn.Sequential(nn.Linear(WIDTH, 32), nn.GELU(), nn.LayerNorm(32))


def encoder() -> Model:
    return nn.TransformerEncoderLayer(WIDTH, 2, 32, dropout=0, batch_first=True, norm_first=True)


def attention() -> Model:
    return lambda x: nn.functional.scaled_dot_product_attention(x[:, None], x[:, None], x[:, None], is_causal=True)


def convolution() -> Model:
    layer = nn.Conv1d(WIDTH, 8, 3, stride=2).eval()
    return lambda x: layer(x.transpose(1, 2)).relu().amax(-1)


def branch() -> Model:
    return lambda x: x.sin() if x.shape[1] > 256 else x.cos()


def padding() -> Model:
    return lambda x: (nn.functional.pad(x, (0, 0, 0, 8 - x.shape[1] % 8)) if x.shape[1] % 8 else x).softmax(1)


def python_loop() -> Model:
    """It is compiled anew for each batch size, up to the recompile limit."""
    return lambda x: torch.stack([x[at].sum() for at in range(len(x))])


def graph_break() -> Model:
    def forward(x: torch.Tensor) -> torch.Tensor:
        x = x.tanh()
        torch._dynamo.graph_break()
        return x.mean(1)

    return forward


def embedding() -> Model:
    return nn.Sequential(nn.Embedding(100, WIDTH), nn.Linear(WIDTH, 100))


def bert() -> Model:
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": WIDTH, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    model: Model = BertModel(BertConfig(vocab_size=100, **sizes))  # type: ignore[arg-type,no-untyped-call,unused-ignore]
    return model


def floats(batch: int, seq: int) -> tuple[torch.Tensor]:
    return (torch.randn(batch, seq, WIDTH),)


def tokens(batch: int, seq: int) -> tuple[torch.Tensor]:
    return (torch.randint(100, (batch, seq)),)
