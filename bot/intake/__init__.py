"""Turns webhooks and comments into queued tasks."""
