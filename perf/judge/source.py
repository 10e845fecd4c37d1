"""Compares Python source without its comments and layout."""

import re

_TOKEN = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*|\w+|[^\s\\]""")


def code_of(source: str) -> str:
    """The tokens of a file or a line, each between spaces, so that one is found in another by `in` or `count`."""
    tokens = (token.replace("'", '"') for token in _TOKEN.findall(source) if not token.startswith("#"))
    return re.sub(r" , (?= [])}] |$)", "", "".join(f" {token} " for token in tokens))
