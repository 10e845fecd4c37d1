"""Classifies the failures of a PR's other CI jobs from their logs. Pure: `tasks/triage` does the I/O."""
