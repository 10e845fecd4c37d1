"""Failure signatures: normalised strings that are equal when two failures are the same."""

import re

from drperf.perf.model.evidence import Fault, Sample

_VOLATILE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"0x[0-9a-fA-F]+", "ADDRESS"),
        (r"(?:\b[A-Za-z]:)?[\w.~+@-]*(?:[/\\][\w.~+@=-]+){2,}[/\\]?(?::\d+)*|(?<![\w)])/[\w.-]+", "PATH"),
        (r"(?:\b[\w-]+/)?\b[\w-]+\.(?:py|cpp|cu|h|so)\b(?::\d+)*", "PATH"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\btmp\w{6,}", "NAME"),
        (r"\b(?=[a-z]*\d)(?:[0-9a-f]{7,}|[a-z0-9]{20,})\b", "NAME"),
        (r"\b(s|u|i|zuf|zf|ks|buf|arg|tmp|op|x|r)\d+(?:_\d+)*\b", r"\1N"),
        (r"(?<=[a-zA-Z])(?:_\d+)+\b", ""),
        (r"(?i)\b(line|pid|port|process|thread|rank|gpu|cuda)([ :=]+)\d+", r"\1\2N"),
        (r"\d+(?::\d\d)+|\d*\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+|\d{5,}", "N"),
        (r"\s+", " "),
    ]
]
MAX_CHARACTERS = 500
GRAPH_BREAK = "graph break"
_NOT_FINITE = re.compile(r"\b(?:nan|inf)\b")


def normalise(text: str) -> str:
    """Mask addresses, paths, symbol numbers and other parts that differ between runs of one fault."""
    text = text[:MAX_CHARACTERS]
    for pattern, replacement in _VOLATILE:
        text = pattern.sub(replacement, text)
    return text.strip()


def of_fault(fault: Fault | None) -> str:
    if fault is None:
        return "unknown"
    text = normalise(f"{fault.message} {fault.expression or ''}")
    # How wrong an output is, and where, varies from one process to the next.
    return re.sub(r"[-+]?(?:\d+|\bN\b|\bnan\b|\binf\b)", "N", text) if fault.cause == "accuracy" else text


def of_status(sample: Sample) -> str | None:
    if sample.status == "ok":
        return None
    return sample.status if sample.status in ("timeout", "oom") else f"{sample.status}: {of_fault(sample.fault)}"


def of_shapes(sample: Sample) -> str | None:
    """Return a coarse signature, so that fixing one obstacle and exposing the next is not a new failure."""
    if sample.shapes in (None, "verified"):
        return None
    return "not compiled" if sample.shapes == "eager" else "not proved"


def of_accuracy(sample: Sample) -> str | None:
    """Return a wrong output's signature, treating NaN or infinity as a distinct failure."""
    return f"{of_wrong_output(sample)}, not finite" if not_finite(sample) else of_wrong_output(sample)


def of_wrong_output(sample: Sample) -> str | None:
    return of_fault(sample.accuracy_fault) if sample.accurate is False else None


def not_finite(sample: Sample) -> bool:
    fault = sample.accuracy_fault
    return sample.accurate is False and fault is not None and _NOT_FINITE.search(fault.message) is not None


def of_graph_breaks(sample: Sample) -> str | None:
    return GRAPH_BREAK if sample.graph_breaks else None
