"""Pydantic types for reading other tools' JSON."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Number = Annotated[float, BeforeValidator(_reject_bool)]
Name = Annotated[str, Field(min_length=1)]
# Validation stops at the first bad item, since millions of errors would fill the memory.
Items = Annotated[list[T], Field(fail_fast=True)]


class ForeignModel(BaseModel):
    """Ignores unknown keys, since other tools add to their formats."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)
