"""Reads trunk and the stacks of PRs from git. Needs a token but no database."""
