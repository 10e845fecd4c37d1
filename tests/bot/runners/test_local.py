import os
import signal
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from drperf.bot.runners.interface import RunnerContext, Submission
from drperf.bot.runners.local import LocalRunner
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.environments.cache import KEPT_DAYS
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.job import Job
from tests.perf.environments.project import Project
from tests.perf.measure.test_misbehaving import SHELL_ESCAPES
from tests.perf.measure.test_round_runner import are_gone, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

SECRET = "made-up-hush"
# What the PR's code, its subreaper and the job's process were each given.
TELLS = """
import os, psutil, sys
process, found = psutil.Process(), []
while process.pid != int(sys.argv[1]):
    folder = f"/proc/{process.pid}/fd"
    found += [process.environ(), process.cmdline(), [os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder)]]
    process = process.parent()
print(found)
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = Project(tmp_path / "project")
    project.commit({"tells.py": TELLS})
    mirror = Mirror(tmp_path / "mirror.git", project.folder.as_uri(), SimpleNamespace(token=lambda: SECRET))
    mirror.fetch(["refs/heads/main"])
    return RunnerContext(None, mirror, tmp_path / "local", None, exposure=None)


def ticket_for(site, command, key="job", **env):
    case = Case(name="suite", command=command, modes=["eager"], env=env)
    comparison = Comparison(trees=[Tree(tree=site.mirror.tree("main"))], cases=[case], runner="cpu")
    return Submission(key, Job(comparison=comparison, at_most=1, device="cpu"), None, 0)


def test_pr_code_inherits_no_credential(site, tmp_path, monkeypatch):
    given = {
        **dict.fromkeys(["DRPERF_WEBHOOK_SECRET", "GH_TOKEN", "INNOCENT", "GIT_CONFIG_VALUE_9", "TORCH_KEY"], SECRET),
        "DRPERF_DATABASE_URL": f"postgresql://bot:{SECRET}@127.0.0.1/drperf",
        "PIP_INDEX_URL": f"http://bot:{SECRET}@127.0.0.1/simple",
        "PIP_FIND_LINKS": f"http://127.0.0.1/wheels?sv=1&sig={SECRET}",
        "CCACHE_REMOTE_STORAGE": f"http://127.0.0.1/cache|bearer-token={SECRET}",
        "SCCACHE_AZURE_CONNECTION_STRING": f"AccountName=bot;AccountKey={SECRET}",
        "USE_CUDA": "inherited",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    told = tmp_path / "told"
    ticket = ticket_for(site, f"(python tells.py {os.getpid()}; cat {site.mirror.path}/config; ls -a) > {told}")
    runner = LocalRunner(site)
    with (tmp_path / f"{SECRET}.pem").open("w") as key:
        os.set_inheritable(key.fileno(), True)
        runner.start(ticket, again=False)
    wait_until(lambda: (progress := runner.poll(ticket, {})).ending or progress.failure)
    runner.cancel(ticket, {})

    assert all(words in told.read_text() for words in ("'inherited'", "drperf.bot.cli", "promisor", "tells.py"))
    assert SECRET not in told.read_text() and ".git\n" not in told.read_text()


@pytest.mark.parametrize("how", [None, signal.SIGSTOP, signal.SIGKILL])
def test_a_job_is_found_again_and_leaves_nothing_however_it_ends(site, tmp_path, how, monkeypatch):
    monkeypatch.setattr("drperf.bot.runners.local._GRACE_S", 0.1 if how else 600)
    pids, record = tmp_path / "pids", site.folder / "job/process"
    ticket = ticket_for(site, f"{SHELL_ESCAPES}; sleep 600", PIDS=str(pids))
    runner = LocalRunner(site)
    runner.start(ticket, again=False)
    try:
        wait_until(lambda: pids.exists() and pids.read_text())
        job = psutil.Process(int(record.read_text()))
        pids.write_text(" ".join(str(each.pid) for each in [job, *job.children(recursive=True)]))
        record.unlink()  # as if the server had been killed before it wrote this
        LocalRunner(site).start(ticket, again=True)
        assert int(record.read_text()) == job.pid
        if how:
            job.send_signal(how)
    finally:
        runner.cancel(ticket, {})
    wait_until(lambda: are_gone(pids))

    forgotten = site.folder / "forgotten/out"
    forgotten.mkdir(parents=True)
    os.utime(forgotten, (time.time() - (KEPT_DAYS + 1) * 86400,) * 2)
    ticket = ticket_for(site, "true", "next")
    runner.start(ticket, again=False)
    wait_until(lambda: runner.poll(ticket, {}).ending)
    runner.cancel(ticket, {})
    assert not [*site.folder.iterdir(), *(tmp_path / "tmp").iterdir()]
