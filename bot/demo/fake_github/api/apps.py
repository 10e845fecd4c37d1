"""The App, its installations, tokens and webhook, and the caller's own standing."""

from flask import Blueprint, g, request
from flask.typing import ResponseReturnValue

from bot.demo.fake_github.access import ROLES, Caller, FakeInstallation, reaches
from bot.demo.fake_github.api import call
from bot.demo.fake_github.errors import Refusal, not_found
from bot.demo.fake_github.payloads import accounts
from bot.demo.fake_github.payloads.accounts import Json, timestamp
from bot.demo.fake_github.webhooks import FakeDelivery

routes = Blueprint("apps", __name__, url_prefix=call.REST)


@routes.get("/app")
def get_app() -> Json:
    _require_jwt()
    github = call.github()
    return accounts.app(github, github.app) | {"installations_count": len(github.installations)}


@routes.get("/app/installations")
def list_installations() -> list[Json]:
    _require_jwt()
    github = call.github()
    return call.page(list(github.installations.values()), lambda found: accounts.installation(github, found))


@routes.get("/app/installations/<int:installation_id>")
def get_installation(installation_id: int) -> Json:
    return accounts.installation(call.github(), _installation(installation_id))


@routes.get("/repos/<owner>/<repository>/installation")
def get_repository_installation() -> Json:
    _require_jwt()
    installation = call.github().repository(g.full_name).installation
    if installation is None:
        raise not_found()
    return accounts.installation(call.github(), installation)


@routes.post("/app/installations/<int:installation_id>/access_tokens")
def create_token(installation_id: int) -> ResponseReturnValue:
    github, installation = call.github(), _installation(installation_id)
    if installation.suspended:
        raise Refusal(403, "This installation has been suspended")
    # PyGithub sends empty permissions to ask for all of them.
    permissions = {"metadata": "read", **(call.optional("permissions", dict) or installation.permissions)}
    granted = {"metadata": "read", **installation.permissions}
    if not all(level in ROLES and reaches(granted.get(scope, "none"), level) for scope, level in permissions.items()):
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


@routes.get("/app/hook/config")
def get_hook_config() -> Json:
    _require_jwt()
    return {"url": call.github().webhooks.url or "", "content_type": "json", "insecure_ssl": "0", "secret": "********"}


@routes.get("/app/hook/deliveries")
def list_deliveries() -> list[Json]:
    _require_jwt()
    deliveries = call.github().webhooks.deliveries[::-1]
    if wanted := request.args.get("status"):
        deliveries = [each for each in deliveries if (200 <= each.status < 400) == (wanted == "success")]
    if cursor := request.args.get("cursor", type=int):
        deliveries = [each for each in deliveries if each.id <= cursor]
    size = min(request.args.get("per_page", 30, type=int), call.github().limits.per_page)
    if len(deliveries) > size:
        g.links = {"next": call.link(cursor=deliveries[size].id)}
    return [_delivery(each) for each in deliveries[:size]]


@routes.post("/app/hook/deliveries/<int:delivery_id>/attempts")
def redeliver(delivery_id: int) -> ResponseReturnValue:
    _require_jwt()
    webhooks = call.github().webhooks
    if not 1 <= delivery_id <= len(webhooks.deliveries):
        raise not_found()
    webhooks.send(webhooks.deliveries[delivery_id - 1].event, redelivery=True)
    return {}, 202


@routes.get("/rate_limit")
def get_rate_limit() -> Json:
    core = call.github().meter.standing(call.caller().budget)
    return {"rate": core, "resources": {"core": core, "search": {**core, "limit": 30, "remaining": 30, "used": 0}}}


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


def _require_jwt() -> None:
    if not call.caller().by_jwt:
        raise Refusal(401, "A JSON web token could not be decoded")


def _installation(installation_id: int) -> FakeInstallation:
    _require_jwt()
    for installation in call.github().installations.values():
        if installation.id == installation_id:
            return installation
    raise not_found()


def _delivery(delivery: FakeDelivery) -> Json:
    event = delivery.event
    failure = f"Invalid HTTP Response: {delivery.status}" if delivery.status else "failed to connect to host"
    return {
        "id": delivery.id,
        "guid": event.guid,
        "delivered_at": timestamp(delivery.at),
        "redelivery": delivery.redelivery,
        "duration": round(delivery.seconds, 2),
        "status": "OK" if 200 <= delivery.status < 300 else failure,
        "status_code": delivery.status,
        "event": event.name,
        "action": event.action,
        "installation_id": event.payload.get("installation", {}).get("id"),
        "repository_id": event.payload.get("repository", {}).get("id"),
    }
