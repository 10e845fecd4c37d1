"""Decides whether a stack may land, and lands it. Needs a token but no database."""
