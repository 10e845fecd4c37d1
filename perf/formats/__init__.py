"""Readers and writers of result files. docs/result-files.md lists the formats."""
