"""Reads a PR's other CI jobs from GitHub, and has `bot.triage` classify them."""
