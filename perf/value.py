"""The base of every value that is stored, sent or read from outside."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict, ValidationError


class Value(BaseModel):
    """Frozen, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


def first_mistake(error: ValidationError) -> str:
    """`rounds.0.id: Field required`. pydantic can only list all of them, which is too costly for very many."""
    if error.error_count() > 10_000:
        return f"{error.error_count():,} mistakes"
    first = error.errors(include_url=False, include_input=False)[0]
    return f"{'.'.join(map(str, first['loc']))[:200] or 'the file'}: {first['msg'][:200]}"


def digest(content: object) -> str:
    """A short, stable name for JSON-like content."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
