"""Routes that transfer artifacts and logs. As on GitHub, downloads come from another origin than the API."""

import secrets

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.errors import Refusal
from tests.fake_github.actions import payloads
from tests.fake_github.instrumented import Download, current_github
from tests.fake_github.repository import current_repository

routes = Blueprint("storage", __name__)


def redirect_to(content: bytes, media_type: str) -> Response:
    github, key = current_github(), secrets.token_hex(16)
    github.downloads[key] = Download(content, media_type, github.clock() + github.limits.download_seconds)
    return Response(status=302, headers={"Location": f"{github.storage_url}/downloads/{key}"})


@routes.get("/downloads/<key>")
def download(key: str) -> Response:
    if "Authorization" in request.headers:
        raise Refusal(400, "A signed URL takes no Authorization header.")
    found = current_github().downloads.get(key)
    if found is None or found.expires_at <= current_github().clock():
        raise Refusal(403, "The signature of this URL is not valid at this time.")
    return Response(found.content, mimetype=found.media_type)


@routes.post("/<owner>/<repository>/actions/runs/<int:run_id>/upload")
def upload(run_id: int) -> ResponseReturnValue:
    """Store an artifact from the stand-in for upload-artifact. It needs the run's own upload token."""
    with current_github().lock:
        run, name = current_repository("actions").run(run_id), request.args["name"]
        if request.headers.get("Authorization") != f"Bearer {run.upload_token}":
            raise Refusal(403, "Only the run itself may upload to it.")
        if not name or set(name) & set('":<>|*?\r\n\\/'):
            raise Refusal(400, f"The artifact name is not valid: {name}")
        if request.args.get("overwrite") == "true":
            run.artifacts = [artifact for artifact in run.artifacts if artifact.name != name]
        return payloads.artifact(run.upload(name, request.get_data())), 201
