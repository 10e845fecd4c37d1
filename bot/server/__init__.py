"""The running server: its threads, its leases, and the tasks of each repository's inbox."""

from drperf.bot.server.loop import Server

__all__ = ["Server"]
