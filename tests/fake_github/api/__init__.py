"""The routes that the demo does not need."""
