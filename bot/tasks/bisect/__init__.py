"""Bisects trunk when it gets worse, and tells the culprits' authors. docs/bisect.md describes it."""
