"""Records what a cell depends on and what program it is, so that a change can be proved to leave it the same."""
