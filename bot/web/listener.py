"""Serves the routes with waitress, from a thread that can be stopped."""

import logging
import select
import socket
import threading
from collections import deque
from typing import Any

from flask import Flask
from waitress import wasyncore
from waitress.server import create_server

from drperf.bot.github.events import MAX_BODY_BYTES
from drperf.bot.web.rush import Rush
from drperf.perf.errors import InputError

log = logging.getLogger(__name__)


class Listener:
    """With `inline`, the thread that reads a webhook also answers it, and the pool has only the other requests.

    Handing the interpreter from thread to thread costs more than a webhook's own work. A pool pays for itself only
    where the database is across a network.
    """

    def __init__(self, app: Flask, host: str, port: int, rush: Rush, *, inline: bool) -> None:
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from None
        self.port: int = self._socket.getsockname()[1]
        self._rush, self._inline = rush, inline
        self._channels: dict[int, Any] = {}
        self._webhooks: deque[Any] = deque()
        server: Any = create_server(
            app,
            self._channels,
            sockets=[self._socket],
            threads=8,
            max_request_body_size=MAX_BODY_BYTES,
            recv_bytes=2**16,
            ident="drperf",
        )
        self._server, server.add_task = server, self._assign
        self._thread = threading.Thread(target=self._serve, name="drperf-web", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.task_dispatcher.shutdown()
        # The sockets belong to the serving thread, so it closes them itself.
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
        self._thread.join()

    def _assign(self, channel: Any) -> None:
        pool, is_webhook = self._server.task_dispatcher, getattr(channel.requests[0], "path", "") == "/webhook"
        if is_webhook and (self._webhooks or pool.queue):
            self._rush.note_backlog()
        # Behind output that is still unsent, the serving thread would wait for itself to send it.
        if self._inline and is_webhook and threading.current_thread() is self._thread and not channel.total_outbufs_len:
            self._webhooks.append(channel)
        else:
            pool.add_task(channel)

    def _serve(self) -> None:
        while self._channels:
            wasyncore.loop(timeout=1, map=self._channels, count=1)
            while self._channels and self._webhooks:
                try:
                    self._webhooks.popleft().service()
                except Exception:
                    log.exception("cannot answer a webhook")
                if select.select([self._socket], [], [], 0)[0]:
                    self._rush.note_backlog()
