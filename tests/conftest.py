"""Options and fixtures for all tests, and the rules for which tests `make quick` leaves out."""

import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

TESTS = Path(__file__).parent
# A test is slow if it is in one of these folders, uses one of these fixtures, or is marked `slow`.
SLOW_FOLDERS = [
    TESTS / folder
    for folder in (
        "benchmarks",
        "bot/demo",
        "bot/web",
        "chaos",
        "e2e",
        "perf/environments",
        "perf/suites",
        "perf/worker",
    )
]
SLOW_FIXTURES = {"browser", "github", "installed", "upgraded"}
# Several times what the longest quick test takes. CPU time depends little on the machine's load.
QUICK_CPU_SECONDS = 10


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")
    parser.addoption("--update-snapshots", action="store_true", help="rewrite the comments in tests/e2e/comments")


def pytest_configure(config):
    if config.getoption("--quick") and (gone := [str(folder) for folder in SLOW_FOLDERS if not folder.is_dir()]):
        raise pytest.UsageError(f"No such folder: {', '.join(gone)}. Update SLOW_FOLDERS in tests/conftest.py.")


def pytest_ignore_collect(collection_path, config):
    """With --quick, slow folders are not even imported, since some import torch."""
    return True if config.getoption("--quick") and collection_path in SLOW_FOLDERS else None


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or any(map(item.path.is_relative_to, SLOW_FOLDERS)):
            item.add_marker("slow")
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    """Spares the garbage collector from walking torch and all the collected tests again and again."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(autouse=True)
def stays_quick(request):
    """With --quick, fails a test that should have been marked `slow`."""
    had_torch, before = "torch" in sys.modules, cpu_seconds()
    yield
    if not request.config.getoption("--quick"):
        return
    if "torch" in sys.modules and not had_torch:
        pytest.fail("This test imports torch. Mark it with @pytest.mark.slow.", pytrace=False)
    if (spent := cpu_seconds() - before) > QUICK_CPU_SECONDS:
        pytest.fail(f"This test took {spent:.0f} s of CPU. Mark it with @pytest.mark.slow.", pytrace=False)


def cpu_seconds():
    """The CPU time of this process and of the children that it has waited for."""
    return sum(os.times()[:4])


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test files, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test files (../shared/data) are not beside this checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_device_lock(tmp_path_factory):
    """No test needs a quiet machine, so test processes do not wait for each other's timings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRPERF_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield
