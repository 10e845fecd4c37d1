"""A person's working copy, which talks to the fake GitHub with real git and the real ghstack."""

import base64
import re
import sys

from drperf.bot.demo.fake_github.git import Files, email_of, isolated_environment, run
from drperf.bot.demo.fake_github.state import FakeRepository

_GITCONFIG = """\
[user]
    name = {user}
    email = {email}
[core]
    fsync = none
[gc]
    auto = 0
[maintenance]
    auto = false
[advice]
    detachedHead = false
[http]
    extraHeader = Authorization: Basic {credentials}
"""
_GHSTACKRC = """\
[ghstack]
github_url = {host}
github_oauth = {token}
github_username = {user}
max_retries = 1
"""


class GhstackClone:
    def __init__(self, repo: FakeRepository, user: str) -> None:
        github = repo.github
        self.repo = repo
        self.user = user
        home = github.directory / "people" / f"{user}-{github.next_id()}"
        self.path = home / repo.name
        home.mkdir(parents=True)
        token = github.token_for(user)
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        (home / ".gitconfig").write_text(_GITCONFIG.format(user=user, email=email_of(user), credentials=credentials))
        # ghstack takes the nearest .ghstackrc above the working copy, so no other one can send it elsewhere.
        (home / ".ghstackrc").write_text(_GHSTACKRC.format(host=github.host, token=token, user=user))
        self.environment = isolated_environment() | {
            "HOME": str(home),
            "GHSTACKRC_PATH": str(home / ".ghstackrc"),
            "SSL_CERT_FILE": str(github.certificate),
            "GIT_EDITOR": "true",
        }
        run(["git", "clone", "-q", "--shared", "--template=", str(repo.bare.path), repo.name], home, self.environment)
        self.git("remote", "set-url", "origin", repo.clone_url)

    def git(self, *args: str) -> str:
        return run(["git", *args], self.path, self.environment).decode(errors="replace").strip()

    def ghstack(self, *args: str) -> str:
        return run([sys.executable, "-P", "-m", "ghstack", *args], self.path, self.environment).decode(errors="replace")

    def write(self, files: Files) -> None:
        """Write files, or with None delete them, and stage the result."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--all")

    def commit(self, message: str, files: Files) -> str:
        self.write(files)
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def submit(self, *ghstack_args: str, direct: bool = False) -> list[int]:
        """Run `ghstack submit`, and return the numbers of the stack's pull requests, bottom first."""
        self.ghstack("submit", *(["--direct"] if direct else []), *ghstack_args)
        messages = self.git("log", "-z", "--reverse", "--format=%B", f"origin/{self.repo.default_branch}..HEAD")
        trailers = (re.findall(r"^Pull-Request: \S+/pull/(\d+)$", text, re.MULTILINE) for text in messages.split("\0"))
        return [int(numbers[-1]) for numbers in trailers if numbers]
