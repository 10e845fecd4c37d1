import importlib.util

import psutil
import pytest

from drperf.perf.processes.output import OUTPUT_TAIL
from tests.perf.environments.project import TORCH, ask, fault_of, wheel

BUILD = {"strategy": "build", "build": "sh build.sh"}
WORKS = "echo 'VALUE = 1' > made.py"


def test_a_tree_is_built_once_until_what_the_build_depends_on_changes(project, tmp_path, monkeypatch):
    commit = project.commit({"build.sh": f"echo >> {tmp_path}/builds; echo \"VALUE = '$USE_CUDA'\" > made.py"})
    seen = []
    for cuda, same_tree in [("0", commit), ("0", project.commit({})), ("1", commit)]:
        monkeypatch.setenv("USE_CUDA", cuda)
        with project.sites(same_tree, **BUILD) as site:
            seen.append((ask(site(commit), "import made; print(made.VALUE)"), (tmp_path / "builds").stat().st_size))
    assert seen == [("0", 1), ("0", 1), ("1", 2)]


@pytest.mark.parametrize("script", ["pip install -q {}", "mkdir dist; cp {} dist"])
def test_what_a_build_installs_or_packs_wins_over_the_sources_and_stays_private(project, tmp_path, script):
    files = {"engine/__init__.py": "from ._C import BUILT"}
    built = wheel(tmp_path, "engine", "1", {**files, "engine/_C.py": "BUILT = True"})
    commit = project.commit({**files, "build.sh": script.format(built), "case.py": "from engine import BUILT"})
    with project.sites(commit, **BUILD) as site:
        assert ask(site(commit), "import case, pytest; print(case.BUILT)") == "True"
    assert importlib.util.find_spec("engine") is None


def test_a_build_that_only_the_stack_breaks_is_its_fault(project):
    base = project.commit({"build.sh": WORKS})
    lower = project.commit({"build.sh": 'echo "$PWD/a.cpp:3: error: no such type"; echo stopped; exit 1'})
    upper = project.commit(TORCH)
    with project.sites(base, lower, upper, **BUILD) as site:
        faults = [fault_of(site, each) for each in (upper, lower)]
    assert faults[0] == faults[1]
    assert (faults[0].cause, faults[0].message) == (
        "load",
        "The build failed with status 1: a.cpp:3: error: no such type",
    )


def test_a_build_that_trunk_breaks_gives_no_result(project):
    base, head = project.commit({"build.sh": "exit 1"}), project.commit(TORCH)
    with project.sites(base, head, **BUILD) as site:
        assert [fault_of(site, each).cause for each in (head, base)] == ["infrastructure"] * 2


@pytest.mark.parametrize("script", ["echo 'ld: No space left on device'; exit 1", "no-such-compiler", "kill -9 $$"])
def test_what_the_machine_lacks_is_not_blamed_on_the_pr(project, script):
    base, head = project.commit({"build.sh": WORKS}), project.commit({"build.sh": script})
    with project.sites(base, head, **BUILD) as site:
        assert fault_of(site, head).cause == "infrastructure"


def test_a_failure_that_does_not_repeat_is_only_noted(project, tmp_path):
    commit = project.commit({"build.sh": f"mkdir {tmp_path}/tried && exit 1; {WORKS}"})
    with project.sites(commit, **BUILD) as site:
        assert site(commit).notes[0].startswith("It took a second attempt")


def test_a_build_gets_no_credentials_and_its_output_is_capped(project, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "hunter2")
    monkeypatch.setenv("MAX_JOBS", "7")
    commit = project.commit({"build.sh": 'yes | head -c 1000000; echo "<$GITHUB_TOKEN|$MAX_JOBS>"; exit 1'})
    with project.sites(commit, **BUILD) as site:
        log = fault_of(site, commit).log
    assert log.endswith("<|7>")
    assert len(log) <= OUTPUT_TAIL


def test_a_build_that_hangs_is_stopped_with_its_children_and_leaves_nothing(project, tmp_path, cache):
    commit = project.commit({"build.sh": f"sleep 600 & echo $! > {tmp_path}/child; wait"})
    with project.sites(commit, **BUILD, timeout="1s") as site:
        assert "did not end within 1 s" in fault_of(site, commit).message
    for child in (int(file.read_text()) for file in tmp_path.glob("child")):
        assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE
    assert not list(cache.iterdir())
