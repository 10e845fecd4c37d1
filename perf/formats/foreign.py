"""Pydantic types and conversions for reading other tools' files."""

import re
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def lowercase(value: object) -> object:
    """Normalises a word before it is validated, and leaves other values for the validator to refuse."""
    return value.strip().lower() if isinstance(value, str) else value


def without_addresses(name: str) -> str:
    """Removes the address from a parameter such as `<function f at 0x7f3a9c>`, since it differs in each process."""
    return re.sub(r" ?at ?0x[0-9a-fA-F]+>", ">", name)


Number = Annotated[float, BeforeValidator(_reject_bool)]
Name = Annotated[str, Field(min_length=1)]
# Validation stops at the first bad item, since millions of errors would fill the memory.
Items = Annotated[list[T], Field(fail_fast=True)]


class ForeignModel(BaseModel):
    """Ignores unknown keys, since other tools add to their formats."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)
