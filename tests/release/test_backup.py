"""The commands of docs/upgrading.md, around a real server."""

import os
import secrets
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.e2e.simulation import FastClock, Fleet
from tests.e2e.world import Bot, Project, config, slow_down
from tests.fake_github import FakeGitHub
from tests.release.manual import blocks

pytestmark = pytest.mark.slow


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def databases(request):
    """The page's heading, and the URLs of the database that is backed up and of the one that is restored."""
    if request.param == "SQLite":
        if not shutil.which("sqlite3"):
            pytest.skip("sqlite3 is not installed")
        yield request.param, "", ""
        return
    url = os.environ.get("DRPERF_TEST_DATABASE_URL") or pytest.skip("DRPERF_TEST_DATABASE_URL names no PostgreSQL")
    names = [f"test_{secrets.token_hex(4)}" for _ in range(2)]
    for name in names:
        subprocess.run(["createdb", "--maintenance-db", url, name], check=True)
    yield request.param, *(urlsplit(url)._replace(path=f"/{name}").geturl() for name in names)
    for name in names:
        subprocess.run(["dropdb", "--force", "--maintenance-db", url, name], check=True)


def test_a_server_restored_from_a_live_backup_with_no_mirror_catches_up(databases, tmp_path):
    heading, old, new = databases
    backup, restore = blocks("upgrading.md", heading)
    clock, fleet, data = FastClock(), Fleet(), tmp_path / "drperf-data"

    def run(commands, url):
        subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"DRPERF_DATABASE_URL": url}, check=True)

    with FakeGitHub(tmp_path / "github", clock=clock.now) as github:
        bot = Bot(github, fleet, clock, tmp_path)
        bot.start(data=data, database_url=old)
        project = Project(bot, config(["encoder"]))
        earlier = project.open_pull(slow_down("encoder", 0.1))
        bot.settle()
        run(backup, old)
        earlier.command("@bot waive encoder --reason accepted")
        later = project.open_pull(slow_down("encoder", 0.2))
        bot.settle()
        bot.stop()

        run(restore, new)
        shutil.rmtree(data / "repositories")
        fleet.started.clear()
        bot.start(data=data, database_url=new)
        try:
            bot.sweep()
        finally:
            bot.stop()

        assert [later.tree in started.trees for started in fleet.started] == [True]
        assert (earlier.check, later.check) == ("success", "failure")
        assert "accepted" in earlier.comment and len(later.comments) == 1
