"""Explains verdicts: lists obstacles, tries fixes on a copy, and finds the causes of gaps and of slower compiles."""
