"""The base of the parts of other tools' JSON that are read."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Number = Annotated[float, BeforeValidator(_not_a_flag)]
Name = Annotated[str, Field(min_length=1)]


class Foreign(BaseModel):
    """Unknown keys are passed over, since those tools add to their formats."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)
