"""Where workflows install drperf from. It is on no package index, so a bare name would install a stranger's code."""

import http.client
import json
import os
import re
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname, urlopen

from drperf.perf.errors import InputError
from drperf.perf.git import Git

_EXAMPLE = "--source git+https://github.com/OWNER/drperf@COMMIT"
_SECONDS = 30
_NETWORK_SETTING = re.compile(r"PATH|(HTTPS?|ALL|NO)_PROXY|GIT_SSL_CA\w+|SSL_CERT_\w+", re.IGNORECASE)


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


def detect_source() -> str | None:
    """Return where this copy was installed from, pinned to its commit if that is known. None if it is not recorded."""
    origin = json.loads(metadata.distribution("drperf").read_text("direct_url.json") or "{}")
    url = origin.get("url")
    if url is None:
        return None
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


def is_public(source: str) -> bool:
    """Return whether a source can be read with no credential, as GitHub's own runners must read it."""
    url = urlsplit(source.removeprefix("git+"))
    if url.scheme not in ("http", "https"):
        return False
    try:
        if not source.startswith("git+"):
            urlopen(source, timeout=_SECONDS).close()
            return True
        # An empty home hides this user's .netrc and git's credential helpers.
        with tempfile.TemporaryDirectory(prefix="drperf-source-") as home:
            env = {name: value for name, value in os.environ.items() if _NETWORK_SETTING.fullmatch(name)}
            env |= {"HOME": home, "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
            command = ["git", "ls-remote", f"{url.scheme}://{url.netloc}{url.path.partition('@')[0]}", "HEAD"]
            subprocess.run(command, cwd=home, env=env, capture_output=True, timeout=_SECONDS, check=True)
    except (OSError, ValueError, http.client.HTTPException, subprocess.SubprocessError):
        return False
    return True


def _without_credentials(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
