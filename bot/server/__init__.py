"""The running server: its threads, and its lease on each repository."""

from drperf.bot.server.loop import Server

__all__ = ["Server"]
