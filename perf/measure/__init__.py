"""Checkouts, worker processes, rounds and the budget."""
