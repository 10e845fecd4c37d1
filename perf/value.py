"""The base of every value that is stored, sent or read from outside."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict, ValidationError


class Value(BaseModel):
    """A frozen model that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


def first_error(error: ValidationError) -> str:
    """Formats the first error, as in `rounds.0.id: Field required`. Very many are only counted: listing is costly."""
    if error.error_count() > 10_000:
        return f"{error.error_count():,} mistakes"
    first = error.errors(include_url=False, include_input=False)[0]
    return f"{'.'.join(map(str, first['loc']))[:200] or 'the file'}: {first['msg'][:200]}"


def digest(content: object) -> str:
    """A short, stable hash of JSON-like content."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
