"""Finds the commits, and then the hunks, that caused a regression. docs/bisect.md gives the method."""
