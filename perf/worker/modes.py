"""What each mode asks of the compiler."""

from typing import Any

# The modes whose sizes are marked as backed symbols, and all modes that mark sizes.
BACKED = ("backed", "size_oblivious")
MARKED = (*BACKED, "unbacked")
_OBLIVIOUS = "fx.backed_size_oblivious"


def with_settings_of(mode: str, case: dict[str, Any]) -> dict[str, Any]:
    """The case, with the compiler settings that make up the mode added to its `torch_config`."""
    return {**case, "torch_config": {**case["torch_config"], _OBLIVIOUS: True}} if mode == "size_oblivious" else case


def least_length(mode: str, case: dict[str, Any]) -> int:
    """The least dynamic length that one graph must serve. Plain backed symbols compile again at 0 and 1."""
    return 0 if mode == "unbacked" or case["torch_config"].get(_OBLIVIOUS) else 2
