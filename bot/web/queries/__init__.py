"""Reads what the pages show from the store."""
