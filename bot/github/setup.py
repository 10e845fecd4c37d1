"""Reads the settings of the App and of a repository's Actions, for `drperf doctor`."""

from datetime import datetime

from drperf.bot.github.api import Api
from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Label, Payload, Text


class Installation(Payload):
    id: int
    permissions: dict[str, str]
    events: tuple[str, ...] = ()
    suspended_at: datetime | None = None


class Hook(Payload):
    url: Text = ""
    content_type: Text = ""
    secret: Text = ""


class Delivery(Payload):
    status: str
    status_code: int


class Workflow(Payload):
    state: str


class SelfHostedRunner(Payload):
    status: str
    labels: tuple[Label, ...]


def installation_on(app: Api, name: str) -> Installation | None:
    return app.find(f"/repos/{name}/installation", Installation)


def hook_of(app: Api) -> Hook:
    return app.find("/app/hook/config", Hook) or Hook()


def last_delivery(app: Api) -> Delivery | None:
    return next(iter(app.get("/app/hook/deliveries", list[Delivery], {"per_page": 1})), None)


def workflow_named(repository: Repository, file: str) -> Workflow | None:
    return repository.api.find(f"{repository.path}/actions/workflows/{file}", Workflow)


def runners_of(repository: Repository) -> list[SelfHostedRunner]:
    """Return the repository's own runners, not the organization's. Needs an administrator's token."""
    return list(repository.api.pages(f"{repository.path}/actions/runners", SelfHostedRunner, None, "runners"))
