from pathlib import Path

import pytest

from tests.e2e.simulation import FastClock, Fleet
from tests.e2e.world import Bot, Project, config
from tests.fake_github import FakeGitHub
from tests.github_spec import Spec


@pytest.fixture(scope="session")
def spec(request):
    """GitHub's own description of its API, where the public test files are at hand."""
    try:
        folder: Path = request.getfixturevalue("shared_data")
    except pytest.skip.Exception:
        return None
    return Spec(folder)


@pytest.fixture
def clock():
    return FastClock()


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
def github(tmp_path, clock, spec):
    with FakeGitHub(tmp_path / "github", clock=clock.now) as fake:
        yield fake
    if spec:
        spec.check(fake)


@pytest.fixture
def bot(github, fleet, clock, tmp_path):
    bot = Bot(github, fleet, clock, tmp_path)
    bot.start()
    yield bot
    bot.stop()


@pytest.fixture
def project(bot):
    """Two cases, and the defaults."""
    return Project(bot, config())
