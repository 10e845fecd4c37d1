"""Routes for the App, its installations and tokens, and the current user."""

from flask import Blueprint
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.access import ROLES, Caller, FakeInstallation, at_least
from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import Refusal, not_found
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.values import Json, timestamp

routes = Blueprint("apps", __name__, url_prefix=call.REST)


@routes.get("/app")
def get_app() -> Json:
    call.require_jwt()
    github = call.github()
    return accounts.app(github, github.app) | {"installations_count": len(github.installations)}


@routes.get("/app/installations")
def list_installations() -> list[Json]:
    call.require_jwt()
    github = call.github()
    return call.page(list(github.installations.values()), lambda found: accounts.installation(github, found))


@routes.get("/app/installations/<int:installation_id>")
def get_installation(installation_id: int) -> Json:
    return accounts.installation(call.github(), _installation(installation_id))


@routes.post("/app/installations/<int:installation_id>/access_tokens")
def create_token(installation_id: int) -> ResponseReturnValue:
    github, installation = call.github(), _installation(installation_id)
    if installation.suspended:
        raise Refusal(403, "This installation has been suspended")
    # PyGithub sends empty permissions to ask for all of them.
    permissions = {"metadata": "read", **(call.optional("permissions", dict) or installation.permissions)}
    granted = {"metadata": "read", **installation.permissions}
    if not all(level in ROLES and at_least(granted.get(scope, "none"), level) for scope, level in permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    names = {f"{installation.account}/{name}" for name in call.optional("repositories", list) or ()}
    ids = call.optional("repository_ids", list) or []
    names |= {repo.full_name for repo in github.repositories.values() if repo.id in ids}
    if not names <= installation.repositories:
        raise Refusal(422, "There is at least one repository that is not accessible to the parent installation.")
    caller = Caller(
        github.app.login,
        github.app,
        installation=installation,
        permissions=permissions,
        repositories=frozenset(names) or None,
        expires_at=github.clock() + github.limits.token_seconds,
    )
    return {
        "token": github.tokens.issue(caller),
        "expires_at": timestamp(caller.expires_at),
        "permissions": permissions,
        "repository_selection": "selected",
    }, 201


@routes.get("/installation/repositories")
def list_repositories() -> Json:
    who = call.caller()
    if who.app is None or who.by_jwt:
        raise Refusal(403, "You must authenticate with an installation access token to list its repositories.")
    covered = [repo for repo in dict.fromkeys(call.github().repositories.values()) if who.covers(repo.full_name)]
    return call.counted_page("repositories", covered, accounts.repository) | {"repository_selection": "selected"}


@routes.get("/user")
def get_user() -> Json:
    who = call.caller()
    if who.app:
        raise Refusal(403, "Resource not accessible by integration")
    if not who.login:
        raise Refusal(401, "Requires authentication")
    return {
        **accounts.user(call.github(), who.login),
        **dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio")),
        **dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0),
        **dict.fromkeys(("created_at", "updated_at"), timestamp(0)),
    }


def _installation(installation_id: int) -> FakeInstallation:
    call.require_jwt()
    for installation in call.github().installations.values():
        if installation.id == installation_id:
            return installation
    raise not_found()
