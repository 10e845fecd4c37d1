"""Reduces generated code to what it computes. The judge uses it too, so it does not import torch."""

import re

_BOOKKEEPING = re.compile(
    r"\s*(del |assert_(size_stride|alignment)|if not \(|raise RuntimeError"  # checks
    r"|args\.clear|(\w+,? )+= args$|\w+ = \w+(; del .*)?$|\w+ = \w+\.size\(\)$|\w+ = \w+_size\["  # new names
    r"|(const )?\w+\*? \w+(,|\))$|extern \"C\"|\w+ = async_compile|def |class |self\.)"  # signatures
)
_SERIAL = re.compile(
    r"(?<=\btmp)\d+|(?<=\bbuf)\d+|(?<=\barg)\d+_1|(?<=_ptr)\d+|(?<=\bks)\d+|(?<=\btmp_acc)\d+|(?<=[a-z])_\d+\b"
)


def essence(code: str) -> list[str]:
    """The lines of normalised code that compute something, with no name that only counts: `tmp3`, `buf7`, `arg0_1`."""
    lines = (_SERIAL.sub("", line).strip() for line in code.splitlines() if not _BOOKKEEPING.match(line))
    return [line for line in lines if line.strip("{}();'")]
