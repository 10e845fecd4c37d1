"""Where workflows install drperf from. It is on no package index, so a bare name would install a stranger's code."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from drperf.perf.errors import InputError
from drperf.perf.git import Git

_EXAMPLE = "--source git+https://github.com/OWNER/drperf@COMMIT"


def source_of(given: str) -> str:
    """Validate `--source`, and return it as pip takes it: a git URL, an archive's URL or an absolute path."""
    if "${{" in given or not given.isprintable():
        raise InputError(f"--source: {given!r} cannot stand in a workflow. Write it like {_EXAMPLE}.")
    if scp := re.fullmatch(r"git@([\w.-]+):(\S+)", given):
        given = f"https://{scp[1]}/{scp[2]}"
    if re.match(r"(git\+)?(https?|ssh|file)://", given):
        if re.match(r"(git\+)?https?://[^/]*@", given):
            raise InputError("--source: the URL holds a credential, which would be committed. Remove it.")
        is_archive = given.partition("#")[0].endswith((".whl", ".tar.gz", ".zip"))
        return given if is_archive or given.startswith("git+") else f"git+{given}"
    if given.startswith("/") or (given and Path(given).exists()):
        return str(Path(given).resolve())
    raise InputError(f"--source: `{given}` is no URL or path, and drperf is on no package index. Write {_EXAMPLE}.")


def detect_source() -> str:
    """Return where this copy was installed from, pinned to its commit if that is known."""
    origin = json.loads(metadata.distribution("drperf").read_text("direct_url.json") or "{}")
    url = origin.get("url")
    if url is None:
        raise InputError(f"It is not recorded where this drperf came from. Say where to install it from: {_EXAMPLE}.")
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        return source_of(f"git+{_without_credentials(url)}@{commit}")
    if not url.startswith("file:"):
        return source_of(_without_credentials(url))
    path = Path(url2pathname(urlsplit(url).path))
    remote = Git(path).ask("remote", "get-url", "origin") if (path / ".git").exists() else None
    # A commit that the remote lacks could not be installed.
    pushed = remote and Git(path).merge_base("HEAD", "refs/remotes/origin/HEAD")
    if remote and pushed and re.match(r"https?://|git@", remote):
        return f"{source_of(_without_credentials(remote))}@{pushed}"
    return source_of(str(path))


def is_local(source: str) -> bool:
    return source.startswith(("/", "git+file:", "file:"))


def _without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
