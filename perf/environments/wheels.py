"""Finds a commit's wheel, by path, by URL or among downloaded artifacts, and unpacks it once."""

import glob
import http.client
import os
import re
import shutil
import tempfile
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from drperf.perf.environments.bytecode import precompile
from drperf.perf.environments.cache import Cache
from drperf.perf.environments.history import CommitHistory
from drperf.perf.environments.interpreters import Python
from drperf.perf.environments.site import infra_error
from drperf.perf.model.environment import Environment

ARTIFACTS_VARIABLE = "DRPERF_ARTIFACTS"
MAX_BYTES = 30 * 10**9
_SILENT_SECONDS = 120
_PROBE_SECONDS = 5
# S3 answers 403 for what it does not have.
_ABSENT = (403, 404, 410)
_UNREADABLE = (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, zlib.error)

Source = tuple[object, Callable[[], IO[bytes]]]
"""A cache key for a wheel's content, and a function that opens it."""


def wheel_of(
    history: CommitHistory, tree: str, environment: Environment, python: Python, cache: Cache
) -> tuple[Path, str | None]:
    """The folder of the tree's unpacked wheel, and the commit that it was found by."""
    if environment.artifact:
        return _from_artifact(history, tree, environment.artifact, python, cache)
    pattern = (environment.wheel or "").replace("{tree}", tree)
    commits: list[str | None] = [*history.commits(tree)] if "{commit}" in pattern else [None]
    if not commits:
        raise infra_error("Uncommitted changes have no wheel. Commit them, or use the strategy `overlay` or `build`.")
    places = [pattern.replace("{commit}", commit or "") for commit in commits]
    for commit, place in zip(commits, places, strict=True):
        try:
            with _source(place, history.git.path, python, environment.timeout) as source:
                if source:
                    return _unpacked(source, python, cache), commit
        except _UNREADABLE as error:
            raise infra_error(f"The wheel at {place} cannot be read: {error}") from None
    others = "".join(f", nor for {commit[:12]}" for commit in commits[1:] if commit)
    raise infra_error(f"There is no wheel for {python.tag} at {places[0]}{others}. Run again once it is built.")


def artifact_path(root: Path, name: str, tree: str, commit: str, number: int) -> Path:
    """Where a downloaded artifact is kept. Measuring has no token, so an earlier step puts it there."""
    return root / name / tree / f"{commit}-{number}.zip"


def downloaded_artifact(name: str, tree: str) -> Path | None:
    root = os.environ.get(ARTIFACTS_VARIABLE)
    return next(Path(root, name, tree).glob("*.zip"), None) if root else None


def exists(place: str, root: Path) -> bool | None:
    """Whether a path or URL has a wheel. None where it is absent or only out of this machine's reach."""
    if "://" not in place:
        return bool(_matches(place, root)) or None
    try:
        urllib.request.urlopen(place, timeout=_PROBE_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        return False if error.code in (404, 410) else None
    except _UNREADABLE:
        return None
    return True


def unpack(file: IO[bytes], packages: Path, python: Python) -> None:
    """Unpacks a wheel, or a zip file that holds one, as CI's artifacts do."""
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES // 10**9} GB")
        if any(name.endswith(".dist-info/WHEEL") and name.count("/") == 1 for name in archive.namelist()):
            _extract(archive, packages)
        elif inner := suitable((name for name in archive.namelist() if name.endswith(".whl")), python):
            with archive.open(inner) as packed, tempfile.TemporaryFile(dir=packages.parent) as copy:
                shutil.copyfileobj(packed, copy)
                unpack(copy, packages, python)
        else:
            raise ValueError(f"it is no wheel, and holds none for {python.tag}")


def suitable(names: Iterable[str], python: Python) -> str | None:
    """The only file that is not a wheel for another Python, or None. Raises if there are several."""

    def suits(name: str) -> bool:
        parts = Path(name).stem.split("-")
        return len(parts) < 5 or not name.endswith(".whl") or parts[-2].rstrip("t") in (python.tag, "none", "abi3")

    found = sorted(filter(suits, names))
    if len(found) > 1:
        raise ValueError(f"both {Path(found[0]).name} and {Path(found[1]).name} match, and one is needed")
    return found[0] if found else None


def _from_artifact(history: CommitHistory, tree: str, name: str, python: Python, cache: Cache) -> tuple[Path, str]:
    file = downloaded_artifact(name, tree)
    if file is None:
        raise infra_error(
            f"There is no artifact {name} for tree {tree[:12]}. Run again once it is built. "
            "Only the bot's runners and `drperf fetch` download artifacts."
        )
    try:
        packages = _unpacked((["artifact", file.name, file.stat().st_size], lambda: file.open("rb")), python, cache)
    except _UNREADABLE as error:
        raise infra_error(f"The artifact {name} cannot be read: {error}") from None
    commit, version = file.name.partition("-")[0], packages / "torch" / "version.py"
    # A `pull_request` run belongs to the PR's head, but by default checks out its merge with trunk.
    text = version.read_text(errors="replace") if version.is_file() else ""
    built = re.search(r"(?m)^git_version\b.*?([0-9a-f]{40})", text)
    if built and built[1] not in (commit, *history.commits(tree)):
        raise infra_error(
            f"The artifact {name} of {commit[:12]} was built from {built[1][:12]}. "
            "Make its workflow check out `github.event.pull_request.head.sha`."
        )
    return packages, commit


def _matches(place: str, root: Path) -> list[str]:
    return glob.glob(str(Path(glob.escape(str(root.absolute())), Path(place).expanduser())))  # noqa: PTH207


def _extract(archive: zipfile.ZipFile, packages: Path) -> None:
    for member in archive.infolist():
        top, _, rest = member.filename.partition("/")
        if top.endswith(".data"):
            scheme, _, member.filename = rest.partition("/")
            if scheme not in ("purelib", "platlib") or not member.filename:
                continue
        written = Path(archive.extract(member, packages))
        if member.external_attr >> 16 & 0o111:
            written.chmod(0o755)


def _unpacked(source: Source, python: Python, cache: Cache) -> Path:
    identity, opened = source

    def make(folder: Path) -> None:
        with opened() as file:
            unpack(file, folder / "site-packages", python)
        precompile(python.program, [folder / "site-packages"], in_parallel=True)

    return cache.entry("wheel", [identity, python.version], make) / "site-packages"


@contextmanager
def _source(place: str, root: Path, python: Python, seconds: float) -> Iterator[Source | None]:
    if "://" not in place:
        if found := suitable(_matches(place, root), python):
            stat = Path(found).stat()
            yield [found, stat.st_size, stat.st_mtime_ns], lambda: Path(found).open("rb")  # noqa: SIM115
        else:
            yield None
        return
    try:
        response = urllib.request.urlopen(place, timeout=min(seconds, _SILENT_SECONDS))
    except urllib.error.HTTPError as error:
        error.close()
        if error.code not in _ABSENT:
            raise
        yield None
        return
    with response:
        version = [response.headers.get(name) for name in ("ETag", "Last-Modified", "Content-Length")]
        yield [place, version], lambda: _download(response, seconds)


def _download(response: http.client.HTTPResponse, seconds: float) -> IO[bytes]:
    deadline = time.monotonic() + seconds
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        while chunk := response.read1(2**20):
            file.write(chunk)
            if file.tell() > MAX_BYTES or time.monotonic() > deadline:
                raise ValueError(f"it is over {MAX_BYTES // 10**9} GB, or takes longer than `environment.timeout`")
    except BaseException:
        file.close()
        raise
    return file
