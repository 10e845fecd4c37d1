from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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
