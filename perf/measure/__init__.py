"""Takes rounds: starts a worker for each tree and mode, times them in turns, and keeps to the budget."""
