"""Decides what to measure and tells people. The server never imports torch."""
