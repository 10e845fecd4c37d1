"""What the server prunes, and what it recovers from."""

import resource

import requests
from sqlalchemy import event, func, select

from drperf.bot.clock import DAY
from drperf.bot.report.results_table import ResultsTable
from drperf.bot.store import schema
from tests.e2e.world import Project, config, harmless, slow_down


def rows(bot, table):
    return bot.server.database.read(select(func.count()).select_from(table))[0][0]


def trees_with_rounds(bot):
    return {row.tree for row in bot.server.database.read(select(schema.round_trees.c.tree))}


def after(bot, days):
    bot.clock.sleep(days * DAY)
    bot.sweep()


def test_old_samples_go_but_an_open_prs_verdict_stays(project, bot, fleet):
    bot.restart(dashboard_token="t" * 20)
    blocked, closed = project.open_pull(slow_down("encoder", by=0.10)), project.open_pull(harmless())
    bot.settle()
    old = {blocked.tree, closed.tree}
    cell = closed.report.findings[0].cell
    blocked.push(harmless())
    project.repo.close(closed.number)
    bot.settle()

    after(bot, 29)
    assert old <= trees_with_rounds(bot)
    after(bot, 2)
    assert trees_with_rounds(bot) == {project.tree("main"), blocked.tree}
    assert (rows(bot, schema.jobs), rows(bot, schema.heads)) == (1, 2)

    blocked.reconcile()
    assert (blocked.check, len(fleet.started)) == ("failure", 3)
    page = f"{bot.server.url}/repos/acme/models/pulls/{closed.number}"
    for address in (page, f"{page}/cells/{ResultsTable.anchor(cell)}"):
        assert (
            requests.get(address, headers={"Authorization": f"Bearer {'t' * 20}"}, allow_redirects=False).status_code
            == 200
        )


def test_trunks_history_outlives_a_quiet_spell_and_only_histories_in_use_are_kept(bot):
    project = Project(bot, config(auto={"trunk": True}))
    for _ in range(2):
        project.repo.push_to_trunk("A change", harmless())
        bot.settle()
    pull = project.open_pull(harmless())
    bot.settle()
    pinned = pull.report.sections[0].comparison.history
    for _ in range(2):
        project.repo.push_to_trunk("A change", harmless())
        bot.settle()
    before = rows(bot, schema.rounds), rows(bot, schema.histories)

    after(bot, 100)
    assert before[1] > 2 and (rows(bot, schema.rounds), rows(bot, schema.histories)) == (before[0], 2)
    pull.reconcile()
    assert pinned and pull.report.sections[0].comparison.history == pinned


def test_the_mirror_drops_the_refs_of_closed_prs(project, bot):
    pull = project.open_fork(harmless())
    bot.settle()
    git = bot.desk(project.repo).mirror.git
    assert git.commit(f"refs/pull/{pull.number}/head")
    project.repo.close(pull.number)
    bot.sweep()
    assert git.commit(f"refs/pull/{pull.number}/head") is None


def test_a_lock_that_a_killed_git_left_stops_nothing(project, bot):
    bot.settle()
    (bot.desk(project.repo).mirror.path / "refs/heads/main.lock").touch()
    project.repo.push_to_trunk("A change", harmless())
    pull = project.open_pull(harmless())
    bot.settle()
    assert pull.check == "success"


def test_a_removed_repositorys_rows_and_mirror_go_after_thirty_days(project, bot, github):
    def holdings(repo):
        tables = (table for table in schema.metadata.sorted_tables if "repository" in table.c)
        read = bot.server.database.read
        held = {table.name for table in tables if read(select(table.c.id).where(table.c.repository == repo.id))}
        return held | {path.name for path in (bot.server.settings.repository_folders / str(repo.id)).glob("*")}

    paused, staying = Project(bot, config(), "paused/models"), Project(bot, config(), "acme/staying")
    project.open_pull(harmless()).command("@bot help")
    github.uninstall(project.repo)
    github.installations["paused"].suspended = True
    bot.sweep()
    before = [holdings(each.repo) for each in (project, paused, staying)]
    assert {"mirror.git", "rounds", "reports", "commands"} <= before[0]

    after(bot, 29)
    assert holdings(project.repo) == before[0]
    bot.restart()
    after(bot, 2)
    assert [holdings(each.repo) for each in (project, paused, staying)] == [set(), *before[1:]]


def test_the_health_check_fails_while_the_disk_or_the_database_takes_no_writes(bot):
    def health():
        answer = requests.get(f"{bot.server.url}/healthz", timeout=60)
        return answer.status_code, answer.json()["status"]

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    bot.restart()  # SQLite's log is now short, so that a small write still fits
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        while_full = health()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (while_full, health()) == ((503, "the disk cannot be written"), (200, "ok"))

    event.listen(bot.server.database.engine, "checkout", lambda raw, *_: raw.execute("PRAGMA query_only = ON"))
    assert health() == (503, "the database cannot be written")
