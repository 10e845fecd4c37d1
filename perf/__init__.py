"""Measures and judges. Knows nothing of GitHub or the database."""
