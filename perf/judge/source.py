"""Compares Python source without its comments and layout."""

import re

_TOKEN = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*|\w+|[^\s\\]""")


def code_of(source: str) -> str:
    """Return the source's tokens, each padded with spaces, so that `in` and `count` match whole tokens."""
    tokens = (token.replace("'", '"') for token in _TOKEN.findall(source) if not token.startswith("#"))
    return re.sub(r" , (?= [])}] |$)", "", "".join(f" {token} " for token in tokens))
