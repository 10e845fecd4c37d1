"""Immutable values shared by the other packages: cases, comparisons, rounds, findings and jobs."""
