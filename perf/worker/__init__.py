"""Runs inside the measured tree's Python. Imports only torch and the standard library, and speaks JSON."""
