"""A planted change between two trees, and the builders that the sets of plants share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent


@dataclass(frozen=True)
class Plant:
    """A base tree and a change to it, measured in a repository of their own.

    `base` maps paths to text, and has a `case.py` with `model()` and `inputs(batch)`. `head` has the files that the
    change adds or replaces; `None` deletes one. `case` and `top` are extra keys for the case and for the top of the
    config. `build` runs in the checkout before each side's commit, to make binary files.
    """

    name: str
    base: Mapping[str, str]
    head: Mapping[str, str | None]
    case: Mapping[str, object] = field(default_factory=dict)
    top: Mapping[str, object] = field(default_factory=dict)
    build: Callable[[Path], None] | None = None


REFINE = """\
def refine(x, steps):
    for _ in range(steps):
        x = x.sin()
    return x
"""


def source(*blocks: str) -> str:
    """Join indented blocks of code into the text of one file."""
    return "\n\n\n".join(dedent(block).strip() for block in blocks if block) + "\n"


def tree(*blocks: str, model: str = "forward", inputs: str = "torch.randn(batch, 16384)") -> dict[str, str]:
    """Return a `case.py` made of `blocks`, and the `work.py` whose `refine(x, steps)` they may call.

    `model` and `inputs` are the expressions that the case's two functions return.
    """
    case = source(
        "import torch\nfrom work import refine",
        *blocks,
        f"def model():\n    return {model}",
        f"def inputs(batch):\n    return ({inputs},)",
    )
    return {"case.py": case, "work.py": REFINE}


def forward(expression: str) -> str:
    """Return the source of a function `forward(x)` that returns `expression`."""
    return f"def forward(x):\n    return {expression}"


def custom_op(expression: str) -> str:
    """Return the source of a custom op that returns `expression`, and of a `forward` that calls it."""
    return f"""
        @torch.library.custom_op("plant::op", mutates_args=())
        def op(x: torch.Tensor) -> torch.Tensor:
            return {expression}


        @op.register_fake
        def op_shape(x):
            return torch.empty_like(x)


        def forward(x):
            return op(x) + 1
        """


def edit(
    name: str,
    base: Mapping[str, str],
    old: str,
    new: str,
    *,
    case: Mapping[str, object] | None = None,
    top: Mapping[str, object] | None = None,
    build: Callable[[Path], None] | None = None,
) -> Plant:
    """Return the plant that replaces `old`, which must occur once in all of `base`, with `new`."""
    if (count := sum(text.count(old) for text in base.values())) != 1:
        raise ValueError(f"{name}: {old!r} occurs {count} times in the base. Give text that occurs once.")
    head = {path: text.replace(old, new) for path, text in base.items() if old in text}
    return Plant(name, base, head, case or {}, top or {}, build)
