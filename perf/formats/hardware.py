"""The hardware that a result file was measured on, in a form common to all formats."""

import re

# Pairs such as ("CPU", "Xeon W-2255"), without the host name. Concatenated runs may give a part twice.
Hardware = frozenset[tuple[str, str]]

_UNKNOWN = ("", "0", "none", "null", "unknown")
_ARCHITECTURE = re.compile(r"\b(x86_64|amd64|aarch64|arm64|armv\w+|i[3-6]86|ppc64(le)?|s390x|riscv64)\b", re.IGNORECASE)


def hardware_of(**parts: object) -> Hardware:
    """Builds the pairs, leaving out unknown values: `CPU_count=8` gives ("CPU count", "8")."""
    texts = ((part.replace("_", " "), " ".join(str(value).split())[:200]) for part, value in parts.items())
    return frozenset((part, text) for part, text in texts if text.lower() not in _UNKNOWN)


def architecture_in(text: object) -> str | None:
    """Finds an architecture in a platform string: `x86_64` in `Linux-5.4-x86_64-with-glibc2.31`."""
    found = _ARCHITECTURE.search(str(text))
    return found[0] if found else None
