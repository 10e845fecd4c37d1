import socket
import threading
from types import SimpleNamespace

import pytest
import requests
from flask import Flask

from drperf.bot.web import rush
from drperf.bot.web.listener import Listener

WEBHOOK = b"POST /webhook HTTP/1.1\r\nHost: drperf\r\nContent-Length: 0\r\n\r\n"


@pytest.fixture
def listen():
    app, listeners = Flask(__name__), []
    app.add_url_rule("/large", "large", lambda: b"x" * 2**25)
    app.add_url_rule("/<path>", "any", lambda path: threading.current_thread().name, methods=["GET", "POST"])

    def start(inline):
        listeners.append(Listener(app, "127.0.0.1", 0, rush.Rush(), inline=inline))
        return listeners[-1].port

    yield start
    for listener in listeners:
        listener.close()


@pytest.mark.parametrize("inline", [True, False])
def test_only_a_webhook_is_answered_by_the_thread_that_read_it(listen, inline):
    url = f"http://127.0.0.1:{listen(inline)}"
    assert (requests.post(f"{url}/webhook", timeout=60).text == "drperf-web") == inline
    assert requests.get(f"{url}/healthz", timeout=60).text.startswith("waitress")


@pytest.mark.parametrize("first", [WEBHOOK, b"GET /large HTTP/1.1\r\nHost: drperf\r\n\r\n", b"nonsense\r\n\r\n"])
def test_a_client_that_pipelines_and_does_not_read_holds_up_no_other(listen, first):
    port = listen(inline=True)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall(first + WEBHOOK * 3)
        assert client.recv(5) == b"HTTP/"
        assert requests.post(f"http://127.0.0.1:{port}/webhook", timeout=60).ok


def test_tasks_pause_for_a_backlog_until_it_is_gone_and_never_for_long(monkeypatch):
    busy, clock = rush.Rush(), SimpleNamespace(now=1, backlog_until=0)

    def sleep(seconds):
        clock.now += seconds
        if clock.now < clock.backlog_until:
            busy.note_backlog()

    def pause(backlog_lasts):
        start, clock.backlog_until = clock.now, clock.now + backlog_lasts
        sleep(0)
        busy.give_way()
        return clock.now - start

    monkeypatch.setattr(rush, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    assert [pause(0), pause(0.1), pause(60)] == pytest.approx([0, 0.1, 0.5], abs=0.021)
