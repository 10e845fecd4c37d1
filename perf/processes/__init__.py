"""Runs processes that may hang, crash, flood their output or fill the disk, and cleans up after them."""
