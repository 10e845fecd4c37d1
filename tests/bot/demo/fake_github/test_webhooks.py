import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from github import Auth

from drperf.bot.demo.fake_github.webhooks import sign
from tests.bot.demo.fake_github.conftest import send
from tests.fake_github import Refusal


@pytest.fixture
def received(github, number):
    """The headers and body of each webhook from now on."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        github.deliver_to(f"http://127.0.0.1:{server.server_port}/webhook")
        yield received
        server.shutdown()


def test_the_signature_matches_githubs_example():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert sign("It's a Secret to Everybody", b"Hello, World!") == f"sha256={digest}"


def test_events_arrive_signed(github, repo, number, received, described):
    github.ping()
    repo.comment(number, "maintainer", "Schön")
    github.flush()

    assert [headers["X-GitHub-Event"] for headers, _ in received] == ["ping", "issue_comment"]
    headers, body = received[1]
    assert headers["X-Hub-Signature-256"] == sign(github.webhook_secret, body)
    assert json.loads(body)["installation"]["id"] == repo.installation.id


def test_events_are_dropped_doubled_and_reordered(github, repo, number, received):
    github.faults.drop_webhooks("issue_comment.created", times=1)
    github.faults.double_webhooks(times=1)
    github.faults.hold_webhooks("issue_comment", times=2)
    for body in ("dropped", "doubled", "held", "held too", "plain"):
        repo.comment(number, "maintainer", body)
    github.release_webhooks(reverse=True)
    github.flush()

    bodies = [json.loads(body)["comment"]["body"] for _, body in received]
    assert bodies == ["doubled", "doubled", "plain", "held too", "held"]
    assert received[0][0]["X-GitHub-Delivery"] == received[1][0]["X-GitHub-Delivery"]


def test_the_app_lists_deliveries_and_asks_for_one_again(github, received, described):
    jwt, hook = Auth.AppAuth(github.app_id, github.private_key).token, f"{github.api_url}/app/hook"
    github.ping()
    github.flush()
    (first,) = send("GET", f"{hook}/deliveries", jwt).json()
    send("POST", f"{hook}/deliveries/{first['id']}/attempts", jwt)
    github.flush()

    page = send("GET", f"{hook}/deliveries?per_page=1", jwt)
    assert [(each["guid"], each["redelivery"], each["status"]) for each in page.json()] == [(first["guid"], True, "OK")]
    assert send("GET", page.links["next"]["url"], jwt).json() == [first]
    assert send("GET", f"{hook}/config", jwt).json()["url"].endswith("/webhook")


def test_webhooks_stay_on_loopback(github):
    with pytest.raises(Refusal, match=r"127\.0\.0\.1 only"):
        github.deliver_to("http://elsewhere.invalid/webhook")
