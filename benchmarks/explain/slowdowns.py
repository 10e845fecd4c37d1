"""Planted slowdowns and gaps in a small transformer block. The edit's line that ends in `# planted` is the true one."""

from benchmarks.explain.lab import Planted

_BLOCK = """
@torch.library.custom_op("planted::scale", mutates_args=())
def scale(x: torch.Tensor) -> torch.Tensor:
    return x * 0.5
scale.register_fake(torch.empty_like)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(128, 384), nn.Linear(128, 128)
        self.up, self.down = nn.Linear(128, 256), nn.Linear(256, 128)
        self.norm = nn.LayerNorm(128)
    def attend(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 32)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v)
        return self.out(mixed.transpose(1, 2).flatten(2))
    def forward(self, x):
        batch = x.shape[0]
        x = x + self.attend(self.norm(x))
        hidden = self.up(x)
        hidden = F.relu(hidden)
        y = self.down(hidden)
        return x + scale(y)
def inputs(batch): return (torch.randn(batch, 32, 128),)
"""
_RELU, _DOWN, _UP = "hidden = F.relu(hidden)", "y = self.down(hidden)", "hidden = self.up(x)"
_NEXT = "\n        "

_SLOWDOWNS = {
    "a second projection": (_DOWN, f"{_DOWN}{_NEXT}y = y + 0.1 * self.down(self.up(y))  # planted"),
    "costly functions in a fused kernel": (
        _RELU,
        f"{_RELU}{_NEXT}hidden = (hidden + 2).lgamma().atan().digamma().tanh()  # planted",
    ),
    "a sort": (_RELU, f"{_RELU}{_NEXT}hidden = hidden - hidden.sort(-1).values[..., :1]  # planted"),
    "float64": (_UP, "hidden = F.linear(x.double(), self.up.weight.double()).float()  # planted"),
    "a custom operator's body": (
        "    return x * 0.5",
        "    return x * 0.5 + 0 * x.cumsum(-1).sort(1).values  # planted",
    ),
    "a matmul as a broadcast": (_DOWN, "y = (hidden[..., None, :] * self.down.weight).sum(-1)  # planted"),
}
_GAPS = {
    "a default that loses the matmul": (
        _DOWN,
        f"if guard_or_false(batch >= 2):  # planted{_NEXT}    {_DOWN}{_NEXT}else:{_NEXT}"
        "    y = (hidden[..., None, :] * self.down.weight).sum(-1) + self.down.bias  # planted",
    ),
    "a default that works in float64": (
        _UP,
        f"wide = guard_or_true(batch > 4096)  # planted{_NEXT}"
        "hidden = F.linear(x.double(), self.up.weight.double(), self.up.bias.double()).float() "
        "if wide else self.up(x)  # planted",
    ),
    "a default that folds weights": (
        _DOWN,
        f"{_DOWN}{_NEXT}w = self.qkv.weight{_NEXT}if not guard_or_false(batch < 64):  # planted{_NEXT}"
        "    y = y + 1e-9 * (w @ w.T @ w).mean()  # planted",
    ),
    "one of three defaults": (
        _RELU,
        f"hidden = hidden.contiguous() if guard_or_false(batch > 2) else hidden{_NEXT}"
        f"hidden = hidden.clamp(min=0) if guard_or_false(batch > 3) else hidden.relu(){_NEXT}"
        f"if guard_or_true(batch == 1):  # planted{_NEXT}"
        "    hidden = hidden + 1e-9 * hidden.sort(-1).values  # planted",
    ),
}

BASE = Planted("block", _BLOCK)
SLOWDOWNS, GAPS = (
    tuple(Planted(name, _BLOCK.replace(*edit)) for name, edit in edits.items()) for edits in (_SLOWDOWNS, _GAPS)
)
