"""Sorts a PR's other CI jobs. Only `gather`, `follow` and `watch` reach GitHub, git or the store; the rest is pure."""
