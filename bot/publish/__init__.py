"""Idempotent writes to GitHub. Each reads first, so a retry after any failure creates no duplicate."""
