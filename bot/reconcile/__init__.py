"""Reads the present state of a repository, starts the work that is missing, and writes only what changed."""
