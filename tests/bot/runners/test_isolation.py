"""What a local job's trees can and cannot reach. Every secret here is made up."""

import os
import signal
from types import SimpleNamespace

import psutil
import pytest

from drperf.bot.runners.interface import RunnerContext, RunnerError, Submission
from drperf.bot.runners.isolation import Exposure, isolation_for
from drperf.bot.runners.local import LocalRunner, job_environment
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.environments.cache import cache_root
from drperf.perf.model.case import Case
from drperf.perf.model.job import Job
from drperf.perf.processes.execute import execute
from drperf.perf.processes.sandbox import ISOLATION_VARIABLE
from drperf.perf.processes.space import Space
from tests.bubblewrap import needs_bubblewrap
from tests.perf.environments.project import TORCH, Project, fault_of, wheel, write
from tests.perf.measure.test_round_runner import wait_until

pytestmark = pytest.mark.slow

SECRET = "made-up-hush"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository, on a machine whose home holds the server's data and the model cache."""
    secrets = ("data/note", "key", ".netrc", ".cache/huggingface/token", "lib/.env", "lib/app-file")
    write(tmp_path / "home", dict.fromkeys(secrets, SECRET) | {"lib/helper.py": "# a library\n"})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/home/lib:{tmp_path}/home:{os.environ.get('PYTHONPATH', '')}")
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"):
        monkeypatch.delenv(name, raising=False)
    return Project(tmp_path / "project")


@pytest.fixture
def exposure(tmp_path):
    return Exposure(secrets=(tmp_path / "home/data", tmp_path / "home/lib/app-file"))


@pytest.fixture
def isolated(project, exposure, monkeypatch):
    """Makes this process an isolated job's coordinator."""
    isolation = isolation_for(exposure, None, job_environment(os.environ))
    monkeypatch.setenv(ISOLATION_VARIABLE, isolation.model_dump_json())


@pytest.fixture
def job(project, exposure, tmp_path):
    """Gives a runner, and a submission that measures a case on some commits."""

    def submit(*commits, **case):
        data = tmp_path / "home/data"
        mirror = Mirror(data / "mirror.git", project.folder.as_uri(), SimpleNamespace(token=lambda: SECRET))
        mirror.fetch(["refs/heads/main"])
        comparison = project.stack(commits).model_copy(update={"cases": (Case(name="case", **case),)})
        runner = LocalRunner(RunnerContext(None, mirror, data / "local", None, exposure))
        return runner, Submission("job", Job(comparison=comparison, at_most=1, device="cpu"), None, 0)

    return submit


def run(site, script):
    """Runs a script as a case's command would."""
    command, variables = ["/bin/sh", "-c", script], {**os.environ, **site.variables}
    return execute(command, site.folder, variables, 120, Space([]), grants=site.grants)


def test_without_bubblewrap_no_job_starts(project, job, tmp_path, monkeypatch):
    runner, submission = job(project.commit({}), command="true", modes=["eager"])
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(RunnerError, match=r"not installed.*apt install bubblewrap.*--no-isolation"):
        runner.start(submission, again=False)

    write(tmp_path, {"bin/bwrap": "#!/bin/sh\necho No permissions to create a new namespace >&2; exit 1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    with pytest.raises(RunnerError, match="No permissions to create a new namespace"):
        runner.start(submission, again=False)
    assert not (tmp_path / "home/data/local").exists()


@needs_bubblewrap
def test_workers_see_neither_the_server_nor_the_other_tree(project, job, tmp_path, monkeypatch):
    monkeypatch.setenv("INNOCENT", SECRET)
    model = f"""
import glob, os, torch
def inputs():
    return (torch.ones(2),)
def model():
    scratch = os.path.dirname(os.path.dirname(os.getcwd()))
    trees = glob.glob(scratch + "/*/*/cases.py")
    files = [os.path.join(at, name) for at, _, names in os.walk("{tmp_path}/home") for name in names]
    processes = [open(file).read() for file in glob.glob("/proc/[0-9]*/cmdline")]
    coordinator = any("drperf.bot.cli" in each for each in processes)
    raise RuntimeError(len(trees), [*map(os.path.basename, files)], coordinator, "INNOCENT" in os.environ)
"""
    commits = project.commit({"cases.py": model}), project.commit({"change.py": ""})
    runner, submission = job(*commits, model="cases.py:model", inputs="cases.py:inputs", modes=["eager"])
    runner.start(submission, again=False)
    try:
        wait_until(lambda: (progress := runner.poll(submission, {})).rounds[1:] or progress.failure)
        samples = runner.poll(submission, {}).rounds[1].samples  # the first round only says that nothing was proved
    finally:
        runner.cancel(submission, {})
    assert len({sample.tree for sample in samples}) == 2
    assert {sample.fault.message for sample in samples} == {"RuntimeError: (1, ['helper.py'], False, False)"}


@needs_bubblewrap
def test_a_killed_job_takes_its_sandboxes_with_it(project, job, tmp_path):
    runner, submission = job(project.commit({}), command="setsid sleep 600 & sleep 600", modes=["eager"])
    runner.start(submission, again=False)
    try:
        coordinator = psutil.Process(int((tmp_path / "home/data/local/job/process").read_text()))

        def sleepers():
            return [each for each in psutil.process_iter(["name"]) if each.info["name"] == "sleep"]

        wait_until(lambda: len(set(sleepers()) & set(coordinator.children(recursive=True))) == 2)
        started = set(coordinator.children(recursive=True))
        coordinator.kill()
        wait_until(lambda: started.isdisjoint(sleepers()))
    finally:
        runner.cancel(submission, {})


def test_pips_config_is_shown_with_the_files_that_it_names_unless_it_holds_a_login(project, exposure, tmp_path):
    plain = (
        f"[global]\nconstraint = {tmp_path}/limits\nfind-links =\n  {tmp_path}/wheels\ncache-dir = {tmp_path}/kept\n"
    )
    with_login = f"[global]\nindex-url = http://bot:{SECRET}@127.0.0.1/simple\n"
    write(tmp_path / "home", {".pip/pip.conf": plain, ".config/pip/pip.conf": with_login})
    shown = {path for path in isolation_for(exposure, None, {}).visible if path.is_relative_to(tmp_path)}
    assert shown == {tmp_path / name for name in ("home/.pip/pip.conf", "limits", "wheels")}


@needs_bubblewrap
@pytest.mark.usefixtures("isolated")
class TestInsideAJob:
    def test_a_signal_is_told_from_an_exit_status(self, project):
        with project.sites(commit := project.commit({})) as site:
            statuses = [run(site(commit), script).status for script in ("kill -SEGV $$", "exit 139")]
        assert statuses == [-signal.SIGSEGV, 139]

    def test_cached_models_are_read_and_what_a_tree_downloads_stays_its_own(self, project, tmp_path):
        hub = tmp_path / "home/.cache/huggingface/hub"
        write(hub, {"model/blobs/1": "weights" * 1000, "model/refs/main": "old"})
        (hub / "model/snapshot").symlink_to("blobs/1")
        base, head = project.commit({}), project.commit({"change.py": ""})
        reads = "cd $HF_HUB_CACHE; echo $(ls .. .) $(head -c7 model/snapshot) $(cat model/refs/main)"
        with project.sites(base, head) as site:
            run(
                site(head),
                f"cd $HF_HUB_CACHE; for f in model/blobs/1 model/refs/main more {hub}/x; do echo new >$f; done",
            )
            assert run(site(head), reads).log == ".: model more ..: hub weights new"
            assert run(site(base), reads).log == ".: model ..: hub weights old"
        assert [each.name for each in hub.iterdir()] == ["model"]

    def test_builds_and_installs_see_no_secret_and_no_other_entry(self, project, tmp_path):
        looks = f"grep -rl {SECRET} {tmp_path}/home; ls {cache_root()} | cut -d- -f1"
        settings = {"pins": ["pins.txt"], "install": f"({looks}) > $VIRTUAL_ENV/seen", "build": f"({looks}) > seen"}
        base, head = project.commit({"pins.txt": "1"}), project.commit({"pins.txt": "2"})
        with project.sites(base, head, strategy="build", **settings) as site:
            assert [(site(each).folder / "seen").read_text().split() for each in (base, head)] == [
                ["build", "pins"]
            ] * 2
        assert [file.read_text() for file in cache_root().glob("pins-*/venv/seen")] == ["pins\n"] * 2

    def test_a_later_job_gets_the_build_as_it_was_made(self, project):
        commit = project.commit({"pins.txt": ""})
        settings = {"strategy": "build", "build": "echo built > made", "pins": ["pins.txt"], "install": "true"}
        with project.sites(commit, **settings) as site:
            script = (
                f"for f in made {cache_root()}/*/tree/made {cache_root()}/*/venv/pyvenv.cfg; do echo edited >$f; done"
            )
            assert run(site(commit), f"{script} 2>&-; cat made").log == "edited"
        with project.sites(commit, **settings) as site:
            assert run(site(commit), f"cat made; grep -r edited {cache_root()}").log == "built"

    def test_an_overlay_cannot_write_through_to_the_torch_that_it_shares(self, project, tmp_path):
        base = project.commit(TORCH)
        built = wheel(tmp_path / "wheels", "torch", "2.0", TORCH | {"torch/_C.py": ""})
        with project.sites(base, strategy="overlay", wheel=str(built), commit=base) as site:
            file = site(base).import_path[0] / "torch/_inductor/lowering.py"
            assert run(site(base), f"(echo edited > {file}) 2>&-; cat {file}").log == "SPEED = 1"

    def test_bytecode_is_not_passed_from_one_tree_to_the_next(self, project):
        base, head = project.commit({"pkg/__init__.py": ""}), project.commit({"change.py": ""})
        with project.sites(base, head) as site:
            assert run(site(head), "echo edited >> $(ls pkg/__pycache__/*.pyc)").status == 0
            assert run(site(base), "grep -c edited pkg/__pycache__/*.pyc").log == "0"

    @pytest.mark.parametrize(
        "leaves",
        [
            "ln -s {outside}/demo-1-py3-none-any.whl dist/",
            "cp {wheel} dist/; ln -s {outside} $(echo $VIRTUAL_ENV/lib/*/site-packages)/demo",
            "p=$(echo $VIRTUAL_ENV/lib/*/site-packages); rm -r $p; ln -s {outside} $p",
        ],
    )
    def test_a_link_that_a_build_leaves_is_not_followed_out(self, project, tmp_path, leaves):
        outside = wheel(tmp_path / "outside", "demo", "1", {"demo/__init__.py": ""})
        commit = project.commit({})
        inside = wheel(tmp_path / "home/lib", "demo", "1", {"demo/__init__.py": ""})
        script = "mkdir dist; " + leaves.format(outside=outside.parent, wheel=inside)
        with project.sites(commit, strategy="build", build=script) as site:
            assert "link out of its folder" in fault_of(site, commit).message
        assert list(outside.parent.iterdir()) == [outside]
