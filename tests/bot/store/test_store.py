"""Runs on SQLite, and also on the PostgreSQL that DRPERF_TEST_DATABASE_URL names."""

import os
import secrets

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from drperf.bot.clock import DAY
from drperf.bot.model.commands import Message
from drperf.bot.model.config import RunnerClass
from drperf.bot.model.github import RepositoryInfo
from drperf.bot.model.jobs import AUTOMATIC_JOB, TRUNK_JOB, JobPriority
from drperf.bot.model.report import PullReport
from drperf.bot.model.writes import WritePriority
from drperf.bot.store import Database, Repositories, Store
from drperf.bot.store.database import Window
from drperf.bot.store.listing import ListQuery
from drperf.bot.store.outbox import PublishedState
from drperf.bot.store.reports import PullVerdict
from drperf.bot.store.repositories import LEASE_SECONDS, LeaseLost
from drperf.bot.store.schema import metadata
from drperf.perf.errors import InputError
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Tree, Waiver
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.job import Job

CASE = Case(name="encoder", model="a.py:model", inputs="a.py:inputs")
BIG_ID = 2**40


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        database = Database(f"sqlite:///{tmp_path}/drperf.db")
        database.migrate()
        yield database
    else:
        url = os.environ.get("DRPERF_TEST_DATABASE_URL") or pytest.skip("DRPERF_TEST_DATABASE_URL names no PostgreSQL")
        schema = f"test_{secrets.token_hex(4)}"
        database = Database(f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}")
        database.write(text(f"CREATE SCHEMA {schema}"))
        database.migrate()
        yield database
        database.write(text(f"DROP SCHEMA {schema} CASCADE"))
    database.engine.dispose()


@pytest.fixture
def store(database):
    return Store(database, BIG_ID)


def comparison(runner="h100"):
    pair = Pair(base="base", head="head", merge_base="base")
    return Comparison(trees=(Tree(tree="base"), Tree(tree="head")), pairs=(pair,), cases=(CASE,), runner=runner)


def attempt(store, priority=JobPriority.AUTOMATIC, kind=AUTOMATIC_JOB):
    work = kind.key(secrets.token_hex(4))
    store.jobs.queue(work, Job(comparison=comparison()), RunnerClass(name="h100"), priority, 0)
    return store.jobs.attempts(work)[0]


def round_of(*trees, name="1"):
    samples = tuple(Sample(tree=tree, mode="backed", notes=("a\0b",)) for tree in trees)
    return Round(id=name, case=CASE.key, runner="h100", samples=samples, seconds=4)


def test_the_migrations_give_the_schema_and_can_be_run_again(database):
    database.migrate()
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_newer_versions_database_is_refused(database):
    database.write(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(InputError, match="newer drperf"):
        database.migrate()


def test_news_that_comes_during_a_task_is_not_lost(store):
    store.tasks.add("pull", 20, 7)
    store.tasks.add("pull", 10, 7)
    (entry,) = store.tasks.due(10, 5)
    store.tasks.add("pull", 11, 7)
    store.tasks.finish(entry)

    (entry,) = store.tasks.due(11, 5)
    store.tasks.finish(entry)
    assert store.tasks.due(99, 5) == []


def test_commands_come_first_and_prs_woken_in_bulk_last(store):
    store.tasks.add_pulls([1], 0, bulk=True)
    store.tasks.add("pull", 1, 2)
    store.tasks.add("commands", 2)
    assert [entry.subject or entry.kind for entry in store.tasks.due(2, 5)] == ["commands", "2", "1"]


def test_a_stream_of_prs_starves_no_job_but_a_server_that_was_away_reads_its_prs_first(store):
    store.tasks.add("jobs", 0)
    store.tasks.add("pull", 100, 1)
    assert [store.tasks.due(100, 1, busy_for)[0].kind for busy_for in (100, 0)] == ["jobs", "pull"]


def test_a_lease_has_one_holder_until_it_expires(database, store):
    repositories = Repositories(database)
    info = RepositoryInfo(id=BIG_ID, full_name="a/b", html_url="", clone_url="", default_branch="main")
    assert [repositories.register(info, 1, 0), repositories.register(info, 1, 0)] == [True, False]

    assert [repositories.lease(BIG_ID, server, 0) for server in ("one", "other", "one")] == [True, False, True]
    assert [len(repositories.due(server, 1)) for server in ("one", "other")] == [1, 0]
    assert [repositories.lease(BIG_ID, server, LEASE_SECONDS + 1) for server in ("other", "one")] == [True, False]
    assert (repositories.backlog(1), repositories.next_due(1, ["sweep"])) == ({"sweep": 1}, 0)


def test_a_round_is_stored_once_and_found_only_by_its_repository_class_and_head(database, store):
    job = attempt(store)
    sizes = [store.rounds.add([taken], job, 0) for taken in (round_of("base", "head"),) * 2]
    store.rounds.add([round_of("base", "elsewhere", name="2")], job, 0)

    assert sizes[0] > 0 == sizes[1]
    assert [taken.samples for taken in store.rounds.about(comparison())] == [round_of("base", "head").samples]
    assert store.rounds.about(comparison("a100")) == Store(database, 2).rounds.about(comparison()) == []
    assert store.rounds.durations("h100", [CASE.key, "unseen"], before=1e12) == {CASE.key: 4}


def test_a_prs_rounds_never_count_as_trunks(store):
    store.rounds.add([round_of("head")], attempt(store), 0)
    store.rounds.add([round_of("base")], attempt(store, kind=TRUNK_JOB), 0)
    assert [taken.samples[0].tree for taken in store.rounds.of_trunk("h100", CASE.key, 9)] == ["base"]


def test_a_failed_transaction_leaves_nothing(database, store):
    with pytest.raises(ZeroDivisionError), database.transaction():
        store.jobs.need(7, ["work"])
        store.notes.set("tip", str(1 / 0))
    assert store.jobs.needed_by("work") == []


def test_an_edited_comment_is_taken_only_as_it_was_first_written(store):
    message = Message(name="comment-1", number=7, login="maintainer", body="@bot help \0")
    store.commands.mark_edited(message.name, 0)
    taken = [store.commands.receive(message, 0, as_written=first) for first in (False, True, True)]
    assert (taken, store.commands.waiting()) == ([False, True, False], [message])


def test_an_old_webhook_cannot_make_a_repository_public(database):
    repositories = Repositories(database)
    info = RepositoryInfo(id=BIG_ID, full_name="a/b", html_url="", clone_url="", default_branch="main", private=False)
    seen = []
    for private, from_webhook in ((False, True), (True, True), (False, True), (False, False)):
        repositories.register(info.model_copy(update={"private": private}), 1, 0, from_webhook=from_webhook)
        seen.append(repositories.active()[0].info.private)
    assert seen == [False, True, True, False]


def test_what_the_dashboard_lists_comes_in_windows(store):
    for number in range(1, 6):
        verdict = PullVerdict(number=number, trees="", outcome="blocked", at=number * DAY, policy="")
        store.verdicts.add(verdict)
        if number % 2:
            store.verdicts.replace(verdict, verdict.model_copy(update={"fate": "waived"}))
        tree = Tree(tree="t", commit=f"abc{number}" + "0" * 36)
        named = {"repository": "a/b", "repository_url": "", "policy": "", "base": None, "merge_base": None}
        store.reports.put(PullReport(number=number, head=tree, **named), f"100% Fast\0{number}", "", number)
        store.commits.add([tree])
        attempt(store, JobPriority(number % 3))
    assert [verdict.number for verdict in store.verdicts.listing("blocked", None, Window(1, 2))] == [4, 3]
    assert store.verdicts.totals(2 * DAY) == {("blocked", "waived"): 2, ("blocked", "standing"): 2}
    assert [row.number for row in store.reports.listing(True, None, "fast 0%", "updated", Window(3, 9))] == [2, 1]
    assert [len(store.commits.starting(prefix)) for prefix in ("abc", "abc3", "abd")] == [2, 1, 0]
    assert [job.priority for job in store.jobs.listing(["running", "queued"], Window(0, 3))] == [0, 1, 1]
    assert store.jobs.counts() == {"queued": 5}


def test_a_database_says_whether_it_can_be_used(database, tmp_path):
    assert database.may_create_tables()
    (tmp_path / "words.db").write_text("Not a database, though long enough to have a header.")
    with pytest.raises(InputError, match="not a database"):
        Database(f"sqlite:///{tmp_path}/words.db").may_create_tables()


def test_a_fence_undoes_the_transaction_of_a_server_that_lost_its_lease(database, store):
    def lost():
        raise LeaseLost

    with pytest.raises(LeaseLost), database.fenced(lost):
        store.notes.set("tip", "stale")
    assert store.notes.get("tip") is None


def test_any_text_can_be_stored(store):
    store.notes.set("title", "a\0b\ud800")
    assert store.notes.get("title") == "a b?"


def test_a_post_that_is_asked_for_again_while_it_is_sent_stays_queued(store):
    outbox, urgencies = store.outbox, list(WritePriority)
    outbox.put(7, "comment", PublishedState(commit="c", record="r"), "Words", WritePriority.COMMENT, 0)
    (post,) = outbox.due(urgencies, 0, 9)
    outbox.resend([7], "comment", WritePriority.COMMENT, 1)
    outbox.sent(post, 1)

    (post,) = outbox.due(urgencies, 1, 9)
    outbox.sent(post, 2)
    assert (outbox.waiting(), outbox.get(7, "comment").shown.record, outbox.content(post)) == ({}, "r", "Words")


def test_pruning_spares_live_trees_and_other_repositories(database, store):
    other = Store(database, 2)
    for own in (store, other):
        job = attempt(own)
        own.rounds.add([round_of("base", "head")], job, 0)
        own.jobs.end(job, "done", "", 10)
    assert store.retention.old_jobs(10, ()) == store.retention.old_jobs(11, {"head"}) == []
    (old,) = store.retention.old_jobs(11, ())
    store.retention.drop_job(old)
    store.retention.drop_histories(())
    store.retention.drop_heads(11)
    assert [len(own.rounds.about(comparison())) for own in (store, other)] == [0, 1]


def test_lists_are_filtered_by_the_words_shown_and_sorted_by_value(database):
    store, first = Store(database, BIG_ID), Window(0, 1)
    for number, mode, size, reason in (
        (9, "backed", 0.5, "Été (50%)"),
        (10, "unbacked", 10.0, "a"),
        (2, None, 9.0, "b"),
    ):
        waiver = Waiver(by="sam", reason=reason, case="BertLarge", mode=mode, metric="memory", size=size)
        store.waivers.add(number, "w", waiver, number * DAY)
        fate = "rerun" if number == 9 else "standing"
        store.verdicts.add(PullVerdict(number=number, trees="", outcome="blocked", fate=fate, at=number, policy=""))
        trees = Tree(tree="a", commit="a"), Tree(tree="b", commit="b")
        pair = Pair(base="a", head="b", merge_base="a", pr=number)
        job = Job(comparison=Comparison(runner="gpu", trees=trees, pairs=(pair,), cases=(CASE,)))
        store.jobs.queue(str(number), job, RunnerClass(name="gpu"), JobPriority(2 if number == 10 else 1), 0)

    def found(words="", sort="", descending=False):
        asked = ListQuery(words.split(), sort, descending, {"memory": "peak memory", "rerun": "Overturned", 2: "trunk"})
        waivers = [row.number for row in store.waivers.listing(first, asked)]
        verdicts = [row.number for row in store.verdicts.listing("blocked", None, first, asked)]
        return waivers, verdicts, [job.pulls[0] for job in store.jobs.listing(["queued"], first, asked)]

    assert found("backed large peak") == found("été (50%)") == found("1970-01-10") == ([9], [], [])
    assert (found("overturned"), found("trunk"), found("#10")) == (([], [9], []), ([], [], [10]), ([10], [10], [10]))
    assert found("acked") == found(".*") == found("\\") == ([], [], [])
    assert found(sort="pr", descending=True)[:2] == found(sort="when-utc-", descending=True)[:2] == ([10], [10])
    assert (found(sort="up-to")[0], found(sort="up-to", descending=True)[0], found(sort="for")[2]) == ([9], [10], [2])


def test_a_removal_is_timed_from_the_last_time_that_the_app_left(database):
    repositories = Repositories(database)
    info = RepositoryInfo(id=BIG_ID, full_name="a/b", html_url="", clone_url="", default_branch="main")
    for now in (10, 50):
        repositories.register(info, 1, now)
        assert not repositories.delete(BIG_ID)
        repositories.retire([BIG_ID])
        repositories.mark_removed(BIG_ID, now)
    repositories.mark_removed(BIG_ID, 70)
    assert (repositories.removed_before(40), repositories.removed_before(60)) == ([], [BIG_ID])
    assert repositories.delete(BIG_ID) and repositories.ids() == set()
