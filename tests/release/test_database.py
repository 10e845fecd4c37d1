"""Databases that releases left are migrated and used whole, on SQLite and on DRPERF_TEST_DATABASE_URL's PostgreSQL."""

import html
import json
import os
import re
import secrets
from collections import Counter, deque
from types import SimpleNamespace
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

import pytest
import requests
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from drperf.bot.model.check import read_record
from drperf.bot.model.config import Config
from drperf.bot.store import Database, Repositories, Store
from drperf.bot.store.schema import metadata
from drperf.perf.config import CONFIG_PATH, parse_config
from drperf.perf.judge import judge
from drperf.perf.model.findings import outcome_of
from drperf.perf.model.results import Results
from tests.e2e.simulation import FastClock
from tests.release.dump import load, migrate_to, read_rows, rows_of, schema_of
from tests.release.history import TOKEN, serving
from tests.release.releases import RELEASES
from tests.release.stored import TYPES, documents, read_and_written

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name, scope="module")


def expected_of(release):
    return json.loads((release / "database.expected.json").read_text())


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def empty(request, release, tmp_path_factory):
    """The URL of an empty database."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path_factory.mktemp('old')}/drperf.db"
        return
    url = os.environ.get("DRPERF_TEST_DATABASE_URL") or pytest.skip("DRPERF_TEST_DATABASE_URL names no PostgreSQL")
    owner, schema = Database(url), f"test_{secrets.token_hex(4)}"
    owner.write(text(f"CREATE SCHEMA {schema}"))
    yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
    owner.write(text(f"DROP SCHEMA {schema} CASCADE"))
    owner.close()


@pytest.fixture(scope="module")
def upgraded(release, empty, tmp_path_factory):
    """This version's server, started on that release's database at the moment when the old one stopped."""
    expected, database, clock = expected_of(release), Database(empty), FastClock()
    load(database, expected["revision"], read_rows(release / "database.jsonl"))
    clock.moment = expected["now"]
    with serving(tmp_path_factory.mktemp("server"), clock, database_url=empty) as bot, requests.Session() as session:
        session.headers["Authorization"] = f"Bearer {TOKEN}"
        yield SimpleNamespace(
            database=database,
            expected=expected,
            home=f"{bot.server.url}/repos/{expected['repository']}",
            get=lambda address: session.get(address, timeout=60),
        )
    database.close()


def test_the_newest_fixture_has_rows_in_every_table_and_every_kind_of_json():
    rows = read_rows(RELEASES[-1] / "database.jsonl")
    assert set(rows) == set(metadata.tables), "Make history.py fill each table, and freeze again."
    assert {kind for kind, _ in documents(rows)} == set(TYPES), "Make history.py and stored.py agree."


@each_release
def test_its_migrations_still_make_the_schema_that_it_had(release, tmp_path):
    expected, database = expected_of(release), Database(f"sqlite:///{tmp_path}/drperf.db")
    migrate_to(database, expected["revision"])
    assert schema_of(database) == expected["schema"], "A released migration was edited. Add a new one instead."
    database.close()


@each_release
def test_it_is_migrated_to_the_present_schema(upgraded):
    with upgraded.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@each_release
def test_every_row_is_kept_and_read_with_nothing_lost(release, upgraded):
    rows = rows_of(upgraded.database)
    for table, old in read_rows(release / "database.jsonl").items():
        assert Counter(row.get("id") for row in old) <= Counter(row.get("id") for row in rows[table]), table
    for kind, document in documents(rows):
        assert read_and_written(kind, document) == json.loads(document), kind


@each_release
def test_its_history_and_its_unfinished_work_are_found(upgraded):
    (installed,) = Repositories(upgraded.database).active()
    store = Store(upgraded.database, installed.info.id)
    keys = {row["case"] for row in rows_of(upgraded.database)["rounds"]}
    assert {case.key for case in store.cases.get(keys).values()} == keys, "A new case key orphans its rounds."
    jobs = [store.jobs.content(attempt) for attempt in store.jobs.open()]
    assert {case.name for job in jobs for case in job.comparison.cases} == {"encoder"}
    ((merge, _),) = store.merges.open()
    assert {waiver.reason for waiver in store.waivers.of(merge.number).values()} == {"worth it"}


@each_release
def test_every_page_is_served(release, upgraded):
    """Follows every link, but of those that differ only in the values of their queries, the first."""
    waiting, seen = deque([upgraded.home]), set()
    while waiting:
        address = urlsplit(waiting.popleft())
        if (key := (address.path, *sorted(parse_qs(address.query)))) not in seen:
            seen.add(key)
            page = upgraded.get(address.geturl())
            assert page.status_code == 200, page.url
            links = (urljoin(page.url, html.unescape(link)) for link in re.findall(r'href="([^"]*)"', page.text))
            waiting.extend(urldefrag(link).url for link in links if link.startswith(upgraded.home))
    for route in re.findall(r"^route GET (/repos/.*)", (release / "surface.txt").read_text(), re.M):
        assert any(re.fullmatch(route.replace("*", "[^/]+"), path) for path, *_ in seen), route


@each_release
def test_each_pr_is_shown_and_judged_as_it_was(upgraded):
    told = upgraded.expected["pulls"]
    assert {pull["outcome"] for pull in told.values()} == {"pass", "blocked"}
    for number, pull in told.items():
        assert pull["title"] in upgraded.get(f"{upgraded.home}/pulls/{number}").text
        saved = Results.model_validate_json(upgraded.get(f"{upgraded.home}/pulls/{number}/results.json").text)
        again, head = judge(saved.comparison, saved.rounds), read_record("\n".join(pull["check"])).head_tree
        for judged in (saved, again):
            own = [finding for finding in judged.findings if finding.head_tree == head]
            found = {(f.case, f.metric, f.verdict) for f in own if f.verdict != "unchanged"}
            assert (outcome_of(own), found) == (pull["outcome"], set(map(tuple, pull["findings"]))), number


@each_release
def test_its_checks_are_not_stale_for_the_gate(release):
    expected = expected_of(release)
    policy = parse_config(expected["config"].encode(), CONFIG_PATH, Config).policy_hash
    for number, pull in expected["pulls"].items():
        record = read_record("\n".join(pull["check"]))
        assert (record.pr, record.outcome, record.policy) == (int(number), pull["outcome"], policy)
