"""One server's settings. What is measured, and how it is judged, is in each repository's config."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from drperf.perf.errors import InputError

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    app_id: int | str
    private_key: str = field(repr=False)
    api_url: str
    data: Path
    webhook_secret: str | None = field(default=None, repr=False)
    database_url: str | None = field(default=None, repr=False)
    public_url: str | None = None
    dashboard: Literal["auto", "token", "off"] = "auto"
    """`auto` asks for the token only on private repositories."""
    dashboard_token: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = 0
    """0 takes a free one."""
    sweep_interval: float | None = None
    progress_interval: float = 15
    threads: int = 4
    keep_days: int = 30
    writes_per_hour: int = 500
    writes_per_minute: int = 80
    private_key_file: Path | None = None
    no_isolation: bool = False
    """Run the local runner's jobs with the server's own access."""
    expose: tuple[Path, ...] = ()
    """Further paths that isolated jobs may read."""

    @property
    def polls(self) -> bool:
        return not self.webhook_secret

    @property
    def sweep_seconds(self) -> float:
        return self.sweep_interval or (30 if self.polls else 300)

    def pull_page(self, repository: str, number: int) -> str | None:
        """Return a PR's dashboard URL, or None if the dashboard is off or has no public URL."""
        linked = self.public_url and self.dashboard != "off"
        return f"{self.public_url}/repos/{repository}/pulls/{number}" if linked else None

    @property
    def repository_folders(self) -> Path:
        """Holds a folder for each repository, named by its id, with its mirror and its runners' files."""
        return self.data.absolute() / "repositories"

    @property
    def database(self) -> str:
        return self.database_url or sqlite_in(self.data)


def sqlite_in(data: Path) -> str:
    return f"sqlite:///{data.absolute() / 'drperf.db'}"


def parse_public_url(text: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?/?", text, re.IGNORECASE):
        raise ValueError(f"{text!r} is not a server's address; write it like https://drperf.example.com, with no path")
    return text.removesuffix("/")


def parse_token(text: str) -> str:
    if len(text.strip()) < MIN_TOKEN_LENGTH:
        raise ValueError(f"it needs {MIN_TOKEN_LENGTH} characters or more; make one with `openssl rand -hex 20`")
    return text.strip()


def read_private_key(path: Path) -> str:
    try:
        content = path.read_bytes()
        if isinstance(load_pem_private_key(content, None), RSAPrivateKey):
            return content.decode()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Give the App's private key file.") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise InputError(f"{path}: not an App's private key. Generate one on the App's settings page; it ends in .pem.")
