"""Routes for a repository's installation, the App's webhook and the rate limit."""

from flask import Blueprint, g, request
from flask.typing import ResponseReturnValue

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import not_found
from drperf.bot.demo.fake_github.payloads import accounts
from drperf.bot.demo.fake_github.values import Json, timestamp
from drperf.bot.demo.fake_github.webhooks import FakeDelivery
from tests.fake_github.instrumented import current_github

routes = Blueprint("extra_apps", __name__, url_prefix=call.REST)


@routes.get("/repos/<owner>/<repository>/installation")
def get_repository_installation() -> Json:
    call.require_jwt()
    installation = call.github().repository(g.full_name).installation
    if installation is None:
        raise not_found()
    return accounts.installation(call.github(), installation)


@routes.get("/app/hook/config")
def get_hook_config() -> Json:
    call.require_jwt()
    return {"url": call.github().webhooks.url or "", "content_type": "json", "insecure_ssl": "0", "secret": "********"}


@routes.get("/app/hook/deliveries")
def list_deliveries() -> list[Json]:
    call.require_jwt()
    deliveries = call.github().webhooks.deliveries[::-1]
    if wanted := request.args.get("status"):
        deliveries = [each for each in deliveries if (200 <= each.status < 400) == (wanted == "success")]
    if cursor := request.args.get("cursor", type=int):
        deliveries = [each for each in deliveries if each.id <= cursor]
    size = min(request.args.get("per_page", 30, type=int), current_github().limits.per_page)
    if len(deliveries) > size:
        g.links = {"next": call.link(cursor=deliveries[size].id)}
    return [_delivery(each) for each in deliveries[:size]]


@routes.post("/app/hook/deliveries/<int:delivery_id>/attempts")
def redeliver(delivery_id: int) -> ResponseReturnValue:
    call.require_jwt()
    webhooks = call.github().webhooks
    if not 1 <= delivery_id <= len(webhooks.deliveries):
        raise not_found()
    webhooks.send(webhooks.deliveries[delivery_id - 1].event, redelivery=True)
    return {}, 202


@routes.get("/rate_limit")
def get_rate_limit() -> Json:
    core = current_github().meter.standing(call.caller().budget)
    return {"rate": core, "resources": {"core": core, "search": {**core, "limit": 30, "remaining": 30, "used": 0}}}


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
