"""Stand-ins for GitHub's own actions. A job runs this file as a script, with the step's inputs in INPUT_*.

Each function's parameters are the inputs that it knows. A step that gives another one fails.
"""

import base64
import fnmatch
import glob
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener


def checkout(
    repository: str = "",
    ref: str = "",
    token: str = "",
    path: str = ".",
    fetch_depth: str = "1",
    fetch_tags: str = "false",
    filter: str = "",
    sparse_checkout: str = "",
    sparse_checkout_cone_mode: str = "true",
    persist_credentials: str = "true",
    clean: str = "true",
    show_progress: str = "true",
) -> None:
    def git(*args: str) -> str:
        return subprocess.run(["git", *args], cwd=path, check=True, stdout=subprocess.PIPE, text=True).stdout

    server, own = os.environ["GITHUB_SERVER_URL"], os.environ["GITHUB_REPOSITORY"]
    header = f"http.{server}/.extraheader"
    credentials = base64.b64encode(f"x-access-token:{token or os.environ['FAKE_JOB_TOKEN']}".encode()).decode()
    Path(path).mkdir(parents=True, exist_ok=True)
    git("init", "-q", "--initial-branch=unborn")
    git("config", "remote.origin.url", f"{server}/{repository or own}")
    git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
    git("config", header, f"AUTHORIZATION: basic {credentials}")

    if not ref and repository in ("", own):
        ref, wanted = os.environ["GITHUB_REF"], os.environ["GITHUB_SHA"]
    elif ref.startswith("refs/") or re.fullmatch(r"[0-9a-f]{40}", ref):
        wanted = ref
    else:
        is_branch = ref and git("ls-remote", "origin", f"refs/heads/{ref}")
        wanted = ref = f"refs/heads/{ref}" if is_branch else ref or "HEAD"
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None

    options = ["-q", "--tags" if fetch_tags == "true" or fetch_depth == "0" else "--no-tags"]
    if filter or sparse_checkout:
        options.append(f"--filter={filter or 'blob:none'}")
    if fetch_depth == "0":
        git("fetch", *options, "origin")
    else:
        options.append(f"--depth={fetch_depth}")
    git("fetch", *options, "origin", f"+{wanted}:refs/remotes/origin/{branch}" if branch else wanted)
    if sparse_checkout:
        cone = "--cone" if sparse_checkout_cone_mode == "true" else "--no-cone"
        git("sparse-checkout", "set", cone, *sparse_checkout.splitlines())
    git("checkout", "-q", "--force", *(["-B", branch, f"origin/{branch}"] if branch else ["--detach", "FETCH_HEAD"]))
    if clean == "true":
        git("clean", "-qffdx")
    if persist_credentials != "true":
        git("config", "--unset", header)
    _output(ref=ref, commit=git("rev-parse", "HEAD").strip())


def upload_artifact(
    path: str,
    name: str = "artifact",
    if_no_files_found: str = "warn",
    include_hidden_files: str = "false",
    overwrite: str = "false",
    retention_days: str = "",
    compression_level: str = "",
) -> None:
    patterns = [line.strip() for line in path.splitlines() if line.strip()]
    files: set[Path] = set()
    for pattern in patterns:
        found = _files(pattern.removeprefix("!"), hidden=include_hidden_files == "true")
        files = files - found if pattern.startswith("!") else files | found
    if not files:
        print(f"No files were found with the provided path: {path}. No artifacts will be uploaded.")
        sys.exit(1 if if_no_files_found == "error" else 0)
    root = os.path.commonpath([_fixed_folder(pattern) for pattern in patterns if not pattern.startswith("!")])
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(files):
            archive.write(file, file.relative_to(root))
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)
    url = f"{run}/upload?name={quote(name)}&overwrite={overwrite}"
    artifact = json.loads(_request(url, os.environ["FAKE_UPLOAD_TOKEN"], buffer.getvalue()))
    _output(**{"artifact-id": artifact["id"], "artifact-digest": artifact["digest"].removeprefix("sha256:")})


def download_artifact(
    name: str = "",
    pattern: str = "*",
    path: str = ".",
    merge_multiple: str = "false",
    github_token: str = "",
    repository: str = "",
    run_id: str = "",
) -> None:
    # Without a token the real action sees only its own run, whatever `run-id` says.
    repository = (github_token and repository) or os.environ["GITHUB_REPOSITORY"]
    run_id = (github_token and run_id) or os.environ["GITHUB_RUN_ID"]
    token = github_token or os.environ["FAKE_UPLOAD_TOKEN"]
    url = f"{os.environ['GITHUB_API_URL']}/repos/{repository}/actions/runs/{run_id}/artifacts?per_page=100"
    artifacts = [
        artifact
        for artifact in json.loads(_request(url, token))["artifacts"]
        if (artifact["name"] == name if name else fnmatch.fnmatchcase(artifact["name"], pattern))
    ]
    if name and not artifacts:
        sys.exit(f"Artifact not found for name: {name}")
    for artifact in artifacts:
        # From v5 on, a lone artifact gets no folder of its own.
        flat = len(artifacts) == 1 or merge_multiple == "true"
        with zipfile.ZipFile(io.BytesIO(_request(artifact["archive_download_url"], token))) as archive:
            archive.extractall(Path(path) if flat else Path(path, artifact["name"]))
    _output(**{"download-path": Path(path).resolve()})


def setup_python(python_version: str = "", python_version_file: str = "", check_latest: str = "") -> None:
    """The runner's Python is first on PATH already, and stands in for any version."""
    _output(**{"python-path": shutil.which("python"), "python-version": sys.version.split()[0]})


STAND_INS: dict[str, Callable[..., None]] = {
    "actions/checkout": checkout,
    "actions/download-artifact": download_artifact,
    "actions/setup-python": setup_python,
    "actions/upload-artifact": upload_artifact,
}


def _files(pattern: str, hidden: bool) -> set[Path]:
    folder = _fixed_folder(pattern)
    # Path.glob takes no absolute pattern, and these often start with the runner's temporary folder.
    matches = (Path(match).absolute() for match in glob.glob(pattern, recursive=True, include_hidden=True))  # noqa: PTH207
    files = {file for match in matches for file in (match, *match.rglob("*")) if file.is_file()}
    return {file for file in files if hidden or not re.search(r"(^|/)\.", str(file.relative_to(folder)))}


def _fixed_folder(pattern: str) -> Path:
    """The deepest folder that a pattern names without a wildcard."""
    path = Path(pattern).absolute()
    return next(folder for folder in (path, *path.parents) if folder.is_dir() and not glob.has_magic(str(folder)))


def _request(url: str, token: str, data: bytes | None = None) -> bytes:
    request = Request(url, data, {"Content-Type": "application/zip"} if data else {})
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
        return bytes(reply.read())


def _output(**values: object) -> None:
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in values.items())


def main(action: str) -> None:
    inputs = {name[6:].lower(): value for name, value in os.environ.items() if name.startswith("INPUT_") and value}
    try:
        call = inspect.signature(STAND_INS[action]).bind(**inputs)
    except TypeError as error:
        sys.exit(f"The stand-in for {action} cannot take these inputs: {error}")
    try:
        STAND_INS[action](**call.arguments)
    except HTTPError as error:
        sys.exit(f"{action}: {error.code} {error.read().decode()}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"{action}: {error}")


if __name__ == "__main__":
    main(sys.argv[1])
