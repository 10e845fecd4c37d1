"""Runs the demo: submits the stack to a fake GitHub, and lets the real server and local runner judge it."""

import contextlib
import time
from pathlib import Path

from rich.console import Console
from rich.status import Status
from rich.text import Text

from drperf.bot.demo import project
from drperf.bot.demo.fake_github.clone import GhstackClone
from drperf.bot.demo.fake_github.github import CoreGitHub
from drperf.bot.demo.fake_github.state import FakePull, FakeRepository
from drperf.bot.demo.published import PublishedPull
from drperf.bot.report.figures import elapsed
from drperf.bot.report.screen import Screen
from drperf.bot.runners.interface import RunnerContext
from drperf.bot.runners.local import LocalRunner
from drperf.bot.server import Server
from drperf.bot.settings import ServerSettings

# A little over the default budget of a job, after which the bot itself reports no result.
_TIMEOUT_SECONDS = 4500


def play(folder: Path, console: Console) -> list[PublishedPull]:
    """Run the demo until the bot is idle, and return its three PRs, bottom first."""
    with console.status("Starting") as status, CoreGitHub(folder / "github") as github:
        printer = _ProgressPrinter(console, status)
        repository = FakeRepository(github, "demo/transformer")
        github.add_repository(repository, project.FILES)
        repository.roles["author"] = "write"
        settings = ServerSettings(
            app_id=github.app_id,
            private_key=github.private_key,
            api_url=github.api_url,
            webhook_secret=github.webhook_secret,
            data=folder / "server",
            threads=0,
            no_isolation=True,  # it runs only its own code, and so needs no bubblewrap
        )
        with Server(settings, runners={"local": printer.runner}) as server:
            github.deliver_to(server.webhook_url)
            printer.say("The bot and a stand-in for GitHub are up, on this machine only")
            printer.say("Submitting three commits with ghstack")
            # With no workers, the server only stores its webhooks until `settle`, and so sees the stack whole.
            pulls = [repository.pull(number) for number in project.submit(GhstackClone(repository, "author"))]
            for pull, change in zip(pulls, project.CHANGES, strict=True):
                printer.say(f"#{pull.number} {pull.title}. {change.catch}")
            printer.say("Compiling and timing four trees in two modes. This takes a few minutes.")

            def on_poll() -> None:
                github.flush()
                printer.update(pulls)

            server.settle(_TIMEOUT_SECONDS, on_poll)
            printer.update(pulls)
        return [PublishedPull.on(pull) for pull in pulls]


class _ProgressPrinter:
    """Prints what the runner is doing, and each change of a PR's check."""

    def __init__(self, console: Console, status: Status) -> None:
        self._console, self._status = console, status
        self._started = time.monotonic()
        self._folders: list[Path] = []
        self._titles: dict[int, str] = {}
        self._step = ""

    def runner(self, context: RunnerContext) -> LocalRunner:
        self._folders.append(context.folder)
        return LocalRunner(context)

    def say(self, text: str, style: str = "") -> None:
        Screen(self._console).prose(f"{elapsed(time.monotonic() - self._started)} {text}", style=style)

    def update(self, pulls: list[FakePull]) -> None:
        for shown in map(PublishedPull.on, pulls):
            if shown.check_title and self._titles.get(shown.number) != shown.check_title:
                self._titles[shown.number] = shown.check_title
                self.say(f"#{shown.number}: {shown.check_title}", "bold" if shown.conclusion else "")
        if (step := self._runner_step()) and step != self._step:
            self._step = step
            self._status.update(Text(step))
            if not self._console.is_terminal:
                self.say(step)

    def _runner_step(self) -> str | None:
        for log in (log for folder in self._folders for log in folder.glob("*/log")):
            with contextlib.suppress(OSError, IndexError):
                return log.read_text(errors="replace").splitlines()[-1]
        return None
