"""Runners execute benchmark jobs, on the server's machine or on GitHub Actions."""
