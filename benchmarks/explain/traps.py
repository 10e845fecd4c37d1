"""Branches that look removable and are not, and a few that really are."""

import textwrap

from benchmarks.explain.lab import Planted

_NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj, self.adapter = nn.Linear(16, 16), nn.Parameter(torch.zeros(16))
        self.register_buffer("seen", torch.zeros(()))
        self.overflows, self.cap, self.drop = 0, 9000, nn.Dropout(0.5)
    def forward(self, x, mask):
        batch = x.shape[0]
{body}
def inputs(batch): return (torch.randn(batch, 16), torch.ones(batch, dtype=torch.long))
"""

_TRAPS = {
    "another shape at one row": "y = self.proj(x)\nreturn y[0] if batch == 1 else y",
    "half precision for large batches": "if batch > 512:\n    x = x.half().float()\nreturn self.proj(x)",
    "a clamp that random inputs never reach": "if batch > 64:\n    x = x.clamp(-12, 12)\nreturn self.proj(x)",
    "a weight that starts at zero": "if batch >= 32:\n    x = x + self.adapter\nreturn self.proj(x)",
    "a buffer that is written": "if batch > 100:\n    self.seen += 1\nreturn self.proj(x)",
    "a counter that is no tensor": "if batch > 100:\n    self.overflows = 1\nreturn self.proj(x)",
    "equal near the edge only": (
        "if batch > 16:\n    return self.proj(x) / min(batch, 1000)\nreturn self.proj(x) / max(batch, 2)"
    ),
    "every seventh size": "if batch % 7 == 0:\n    x = x.flip(0)\nreturn self.proj(x)",
    "a side too large to run": "if batch > 2**40:\n    x = x * 2\nreturn self.proj(x)",
    "a branch inside the other side": "if batch > 20:\n    if batch % 13 == 0:\n        x = -x\nreturn self.proj(x)",
    "a small difference": "if batch < 4:\n    x = x * 1.0005\nreturn self.proj(x)",
    "an error that would be lost": "if batch > 50:\n    x = x + 0\n    raise ValueError\nreturn self.proj(x)",
    "a mask that is all ones": "if batch > 8:\n    x = x * mask[:, None]\nreturn self.proj(x)",
    "a check of the values": "if batch > 16:\n    if x.max() > 1e4:\n        raise ValueError\nreturn self.proj(x)",
    "a NaN that is replaced": "if batch > 16:\n    x = x.nan_to_num()\nreturn self.proj(x)",
    "dropout, which inference skips": "if batch > 16:\n    x = self.drop(x)\nreturn self.proj(x)",
    "a filter that the example passes": "if batch > 16:\n    x = x * (x < 500)\nreturn self.proj(x)",
    "a log line that does work": "print(x.mul_(2).shape[1])\nreturn self.proj(x)",
}
_SOUND = {
    "a copy that changes nothing": "if batch != 1:\n    x = x.contiguous()\nreturn self.proj(x)",
    "a shortcut for the example": "if batch == 8:\n    return self.proj(x.view(8, 16))\nreturn self.proj(x)",
    "a check that raises": "if batch > 50:\n    raise ValueError('too many')\nreturn self.proj(x)",
    "two orders of one product": ("w = self.proj.weight\nif batch < 16:\n    return x @ w @ w\nreturn x @ (w @ w)"),
    "a cap that must be kept": "if batch > 16:\n    x = x[: self.cap]\nreturn self.proj(x)",
    "a log line": "log.warning('%s rows', x.shape[1])\nreturn self.proj(x)",
}


def _planted(bodies: dict[str, str]) -> tuple[Planted, ...]:
    keys = {"metrics": ("compile_time",)}
    return tuple(
        Planted(name, _NET.format(body=textwrap.indent(body, " " * 8)), keys=keys) for name, body in bodies.items()
    )


TRAPS, SOUND = _planted(_TRAPS), _planted(_SOUND)
