"""The demo's repository, and the three changes that are submitted to it."""

from dataclasses import dataclass

from drperf.bot.demo.fake_github.clone import GhstackClone
from drperf.perf.config.schema import CONFIG_PATH

MODEL_PATH = "transformer.py"

_MODEL = '''\
"""A small transformer encoder."""

import torch
import torch.nn.functional as F
from torch import nn


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.adapter = nn.Linear(width, width, bias=False)

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, self.heads, width // self.heads).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(batch, length, width)
        return self.adapter(self.out(mixed))


class Transformer(nn.Module):
    def __init__(self, vocabulary=16384, width=384, heads=6):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.attention = Attention(width, heads)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, tokens):
        return self.encode(tokens)

    def encode(self, tokens):
        x = self.embedding(tokens)
        x = x + self.attention(x)
        return x + self.down(torch.relu(self.up(x)))
'''

_CASE = """\
import torch

from transformer import Transformer


def model():
    return Transformer()


def inputs(batch, length):
    return (torch.randint(0, 16384, (batch, length)),)
"""

_CONFIG = """\
cases:
  - name: transformer
    model: benchmarks/case.py:model
    inputs: benchmarks/case.py:inputs
    sizes: {batch: 4, length: 12}
    dynamic: [batch]
auto:
  quiet_period: 0s
  trunk: false
runners:
  - {name: local, device: cpu}
"""

FILES = {MODEL_PATH: _MODEL, "benchmarks/case.py": _CASE, CONFIG_PATH: _CONFIG}


@dataclass(frozen=True)
class DemoCommit:
    """A commit. `edits` replace text in the model; `catch` says what its author overlooked."""

    title: str
    body: str
    edits: dict[str, str]
    catch: str

    def applied_to(self, source: str) -> str:
        for old, new in self.edits.items():
            start, end = source.split(old)
            source = start + new + end
        return source


CHANGES = (
    DemoCommit(
        title="Give the feed-forward block a name",
        body="No change in behaviour.",
        edits={
            "        return x + self.down(torch.relu(self.up(x)))\n": """\
        return x + self.feed_forward(x)

    def feed_forward(self, x):
        return self.down(torch.relu(self.up(x)))
"""
        },
        catch="It is harmless.",
    ),
    DemoCommit(
        title="Fold the adapter into the projection for a lone sequence",
        body="A lone sequence is a long document, for which multiplying the two weights first is cheaper.",
        edits={
            "from torch import nn\n": """\
from torch import nn
from torch.fx.experimental.symbolic_shapes import guard_or_false
""",
            "        return self.adapter(self.out(mixed))\n": """\
        if guard_or_false(batch > 1):
            return self.adapter(self.out(mixed))
        return F.linear(mixed, self.adapter.weight @ self.out.weight)
""",
        },
        catch="An unbacked batch is never known to be over 1, so it always takes the path for a lone sequence.",
    ),
    DemoCommit(
        title="Encode very large batches in chunks",
        body="This bounds the memory that activations take.",
        edits={
            "        return self.encode(tokens)\n": """\
        if tokens.shape[0] > 1024:
            return torch.cat([self.encode(chunk) for chunk in tokens.split(1024)])
        return self.encode(tokens)
"""
        },
        catch="It branches on the batch size, which has no value in unbacked mode.",
    ),
)


def submit(clone: GhstackClone) -> list[int]:
    """Commit the changes and submit them with ghstack. Return the PRs' numbers, bottom first."""
    source = _MODEL
    for change in CHANGES:
        source = change.applied_to(source)
        clone.commit(f"{change.title}\n\n{change.body}", {MODEL_PATH: source})
    return clone.submit()
