"""git's smart HTTP protocol, served by `git http-backend`."""

import subprocess

from flask import Blueprint, Response, g, request

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import Refusal
from drperf.bot.demo.fake_github.git import isolated_environment
from drperf.bot.demo.fake_github.operations.refs import notice_push

routes = Blueprint("transport", __name__, url_prefix="/<owner>/<repository>")


@routes.get("/info/refs", defaults={"endpoint": "info/refs"})
@routes.post("/<any('git-upload-pack', 'git-receive-pack'):endpoint>")
def serve(endpoint: str) -> Response:
    g.full_name = g.full_name.removesuffix(".git")
    repo, who = call.github().repository(g.full_name), call.caller()
    pushing = "git-receive-pack" in (endpoint, request.args.get("service"))
    if pushing or repo.private:
        if not who.login:
            raise Refusal(401, "Requires authentication")
        call.repository("contents", "write" if pushing else "read")
    environment = isolated_environment() | {
        "GIT_PROJECT_ROOT": str(repo.bare.path),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "PATH_INFO": f"/{endpoint}",
        "REQUEST_METHOD": request.method,
        "QUERY_STRING": request.query_string.decode(),
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "CONTENT_LENGTH": str(len(request.get_data())),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
    }

    def backend() -> bytes:
        # A request for a missing object fails the process, and its output tells the client why.
        command = ["git", "http-backend"]
        return subprocess.run(command, env=environment, input=request.get_data(), capture_output=True).stdout

    if endpoint == "git-receive-pack":
        with call.github().lock:
            output = backend()
            notice_push(repo, who.login)
    else:
        output = backend()
    head, _, content = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(content, headers.pop("Status", "200 OK"), headers)
