"""Idempotent writes to GitHub. Each reads first, so calling it again after any failure doubles nothing."""
