"""One loopback port that speaks both HTTP and HTTPS: ghstack insists on TLS, and other clients are quicker without."""

import contextlib
import socket
import ssl
import threading
from typing import Any
from wsgiref.types import WSGIApplication

from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

from drperf.bot.demo.fake_github.keys import LOOPBACK

_TLS_HANDSHAKE = b"\x16"


class _QuietHandler(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Print nothing for a request."""


class LoopbackServer(ThreadedWSGIServer):
    def __init__(self, app: WSGIApplication, tls: ssl.SSLContext) -> None:
        super().__init__(LOOPBACK, 0, app, _QuietHandler)
        self._tls = tls
        self._stopping = False
        self._acceptor = threading.Thread(target=self._accept_all, name="fake-github-server", daemon=True)

    def start(self) -> None:
        self._acceptor.start()

    def stop(self) -> None:
        self._stopping = True
        # A connection wakes the acceptor at once, where serve_forever would poll.
        with contextlib.suppress(ConnectionError):
            socket.create_connection((LOOPBACK, self.port)).close()
        self._acceptor.join()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            if request.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                with self._tls.wrap_socket(request, server_side=True) as secured:
                    super().finish_request(secured, client_address)
            else:
                super().finish_request(request, client_address)

    def _accept_all(self) -> None:
        while not self._stopping:
            self.handle_request()
