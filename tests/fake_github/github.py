"""The fake GitHub that tests and benchmarks use."""

from drperf.bot.demo.fake_github.git import Files
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.state import FakeRepository
from drperf.bot.demo.fake_github.webhooks import FakeEvent
from tests.fake_github.api import actions, apps, checks, code, conversations, middleware, storage
from tests.fake_github.instrumented import InstrumentedGitHub
from tests.fake_github.repository import ScriptedRepository


class FakeGitHub(InstrumentedGitHub):
    """The whole fake, which serves inside a `with` block. `clock` drives timestamps, token expiry and rate limits."""

    extra_routes = tuple(module.routes for module in (actions, apps, checks, code, conversations, middleware, storage))

    def create_repository(
        self, full_name: str, files: Files | None = None, private: bool = False, installed: bool = True
    ) -> ScriptedRepository:
        with self.lock:
            repo = ScriptedRepository(self, full_name, private)
            self.add_repository(repo, {"README.md": f"# {repo.name}\n"} if files is None else files, installed)
            return repo

    def expire_tokens(self) -> None:
        """Revoke every installation token, as if it had expired."""
        with self.lock:
            self.tokens.revoke_installations()

    def uninstall(self, repo: FakeRepository) -> None:
        """Remove the App from a repository, and delete the installation if that was its last one."""
        with self.lock:
            installation = self.installations[repo.owner]
            installation.repositories.remove(repo.full_name)
            if installation.repositories:
                payload = accounts.selection_event(repo, installation, "removed")
                self.webhooks.emit(FakeEvent("installation_repositories", payload))
            else:
                del self.installations[repo.owner]
                self.webhooks.emit(
                    FakeEvent("installation", accounts.installation_event(repo, installation, "deleted"))
                )

    def ping(self) -> None:
        with self.lock:
            self.webhooks.emit(FakeEvent("ping", {"zen": "Measure twice.", "hook_id": self.app_id}))

    def release_webhooks(self, *, reverse: bool = False, shuffle: bool = False) -> None:
        """Send the held events: in order, backwards, or shuffled by `faults.dice`."""
        with self.lock:
            held, self.webhooks.held = self.webhooks.held, []
            if shuffle:
                self.faults.dice.shuffle(held)
            for event in reversed(held) if reverse else held:
                self.webhooks.send(event)
