"""Serves the routes with waitress, from a thread that can be stopped."""

import socket
import threading
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server

from drperf.bot.github.events import MAX_BODY_BYTES
from drperf.perf.errors import InputError


class Listener:
    def __init__(self, app: Flask, host: str, port: int) -> None:
        try:
            listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from None
        self.port: int = listening.getsockname()[1]
        self._channels: dict[int, Any] = {}
        self._server: Any = create_server(
            app, self._channels, sockets=[listening], threads=8, max_request_body_size=MAX_BODY_BYTES, ident="drperf"
        )
        self._thread = threading.Thread(target=self._server.run, name="drperf-web", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.task_dispatcher.shutdown()
        woken = threading.Event()

        def close_sockets() -> None:
            woken.wait()  # an earlier wake-up may run this first, and it would close the pipe that ours writes to
            wasyncore.close_all(self._channels)

        # The sockets belong to the serving thread, so it closes them itself.
        try:
            self._server.trigger.pull_trigger(close_sockets)
        finally:
            woken.set()
        self._thread.join()
