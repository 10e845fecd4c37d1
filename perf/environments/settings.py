"""The config's `environment`."""

from typing import Literal

from perf.value import Value


class Environment(Value):
    """How a tree is made importable."""

    strategy: Literal["checkout"] = "checkout"
    python: str | None = None
