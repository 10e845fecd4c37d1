"""Proves that a change leaves a cell the same program, so that it need not be timed. See docs/same-program.md."""
