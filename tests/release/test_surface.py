import pytest

from tests.release.releases import RELEASES
from tests.release.surface import surface

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def present(tmp_path_factory):
    return set(surface(tmp_path_factory.mktemp("surface")))


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_every_released_name_is_still_there(release, present):
    released = set((release / "surface.txt").read_text().splitlines())
    kinds = {"command", "comment", "config", "json", "metric", "route", "variable", "workflow"}
    assert {line.split()[0] for line in released} == kinds
    assert not released - present, "Gone:\n" + "\n".join(sorted(released - present))
