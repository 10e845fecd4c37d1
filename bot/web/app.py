"""The Flask app, with the routes for webhooks, health and Prometheus metrics."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from flask import Flask, Response, request
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import ValidationError

from drperf.bot import telemetry
from drperf.bot.clock import Clock
from drperf.bot.github.events import MAX_BODY_BYTES, Event, is_signed
from drperf.bot.intake.webhooks import handle_webhook
from drperf.bot.store import Database, DatabaseError, Repositories, Store
from drperf.bot.store.backlog import writes_waiting
from drperf.perf.value import digest

JsonReply = tuple[dict[str, str], int]


@dataclass(frozen=True)
class Backend:
    """What the routes need of the server."""

    database: Database
    clock: Clock
    app: str
    secret: str | None
    wake: Callable[[], None]
    find_repositories: Callable[[], None]
    """Schedules a refresh of the App's installations."""
    problem: Callable[[], str | None]
    """Returns why the server cannot do its work, or None if it can."""


def create_app(backend: Backend) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    backlog = CollectorRegistry()
    backlog.register(_BacklogCollector(backend))

    @app.post("/webhook")
    def webhook() -> JsonReply:
        result, status = _receive_webhook(backend)
        telemetry.WEBHOOKS.labels(status).inc()
        return {"status": result}, status

    @app.get("/healthz")
    def health() -> JsonReply:
        problem = backend.problem()
        return {"status": problem or "ok"}, 503 if problem else 200

    @app.get("/metrics")
    def prometheus() -> Response:
        return Response(generate_latest(REGISTRY) + generate_latest(backlog), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(DatabaseError)
    def no_database(error: DatabaseError) -> JsonReply:
        app.logger.error("the database cannot be reached", extra={"error": str(error)})
        return {"status": "the database cannot be reached"}, 503

    return app


def _receive_webhook(backend: Backend) -> tuple[str, int]:
    if not backend.secret:
        return "this server has no webhook secret, so it polls", 404
    body, name = request.get_data(), request.headers.get("X-GitHub-Event", "")
    if not is_signed(backend.secret, body, request.headers.get("X-Hub-Signature-256", "")):
        return "the signature does not match the webhook secret", 401
    try:
        event = Event.model_validate_json(body)
    except ValidationError:
        return "the body is not a webhook's JSON; set the content type to application/json", 400
    if name.startswith("installation"):
        backend.find_repositories()
    elif event.repository and event.installation:
        database, now = backend.database, backend.clock.now()
        delivery = digest(request.headers.get("X-GitHub-Delivery"))
        with database.transaction():
            Repositories(database).register(event.repository, event.installation, now, from_webhook=True)
            handle_webhook(Store(database, event.repository.id), backend.app, name, delivery, event, now)
    backend.wake()
    return "accepted", 202


class _BacklogCollector(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        database, now = self._backend.database, self._backend.clock.now()
        repositories = Repositories(database)
        writes: Counter[str] = Counter()
        for installed in repositories.active():
            writes.update(writes_waiting(Store(database, installed.info.id), now))
        for name, description, label, counts in (
            ("drperf_inbox_entries", "Entries waiting in the inbox", "kind", repositories.backlog(now)),
            ("drperf_writes_waiting", "Writes to GitHub that wait", "kind", writes),
            ("drperf_open_jobs", "Jobs that have not ended", "state", repositories.open_jobs()),
        ):
            gauge = GaugeMetricFamily(name, description, labels=[label])
            for value, count in counts.items():
                gauge.add_metric([value], count)
            yield gauge
