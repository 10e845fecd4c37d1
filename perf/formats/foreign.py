"""The base of the parts of other tools' JSON that are read."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Number = Annotated[float, BeforeValidator(_not_a_flag)]
Name = Annotated[str, Field(min_length=1)]
# It stops at its first mistake, since a list of millions of them would fill the memory.
Items = Annotated[list[T], Field(fail_fast=True)]


class Foreign(BaseModel):
    """Unknown keys are passed over, since those tools add to their formats."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)
