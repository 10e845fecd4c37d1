"""Findings about a whole comparison."""

from drperf.perf.findings import BLOCKING, Finding, Verdict


def general_finding(verdict: Verdict, reason: str, head_tree: str) -> Finding:
    """A finding about no cell, such as a missing merge base or an invalid config."""
    return Finding(
        cell="",
        case="",
        mode=None,
        metric="status",
        base_tree=None,
        head_tree=head_tree,
        verdict=verdict,
        blocks=verdict in BLOCKING,
        reason=reason,
    )
