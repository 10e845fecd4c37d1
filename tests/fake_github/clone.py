"""A working copy with the git and ghstack commands that only tests need."""

from drperf.bot.demo.fake_github.clone import GhstackClone
from drperf.bot.demo.fake_github.git import Files
from drperf.bot.demo.fake_github.operations.pulls import open_pull


class Clone(GhstackClone):
    def amend(self, files: Files, *, below: int = 0) -> str:
        """Change the commit that lies `below` commits under HEAD, keeping its message and the commits above it."""
        above = self.git("rev-list", "--reverse", f"HEAD~{below}..HEAD").split()
        if above:
            self.git("reset", "-q", "--hard", f"HEAD~{below}")
        self.write(files)
        self.git("commit", "-q", "--amend", "--no-edit")
        if above:
            self.git("cherry-pick", *above)
        return self.git("rev-parse", "HEAD")

    def land(self, number: int) -> None:
        self.ghstack("land", f"{self.repo.html_url}/pull/{number}")

    def push(self, branch: str) -> None:
        """Force-push HEAD to a branch."""
        self.git("push", "-q", "--force", "origin", f"HEAD:refs/heads/{branch}")

    def open_pull(self, branch: str, title: str, base: str = "main", draft: bool = False, body: str = "") -> int:
        """Push HEAD and open an ordinary pull request; from a fork, against its parent."""
        self.push(branch)
        target = self.repo.parent or self.repo
        return open_pull(target, f"{self.repo.owner}:{branch}", title, base, draft, body, self.user)
