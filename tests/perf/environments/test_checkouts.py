import http.server
import shutil
import sys
import threading

import pytest

from drperf.perf.git import Git
from drperf.perf.measure.device import slots_of
from drperf.perf.measure.device_kind import CPU
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from tests.perf.environments.project import Project, ask, fault_of
from tests.perf.measure.trees import PRELUDE, make_case

VALUE = "from vendor.library.value import VALUE; print(VALUE)"


@pytest.fixture
def bumped(project, tmp_path):
    """Two commits that differ in a submodule's commit."""
    library = Project(tmp_path / "library")
    library.commit({"value.py": "VALUE = 1"})
    project.git.run("remote", "add", "origin", f"file://{project.folder}")
    project.git.run("-c", "protocol.file.allow=always", "submodule", "add", "../library", "vendor/library")
    base = project.commit({})
    library.commit({"value.py": "VALUE = 2"})
    Git(project.folder / "vendor/library").run("pull", "--quiet")
    return base, project.commit({})


@pytest.fixture
def clone(project, bumped, tmp_path):
    """Without the submodule."""
    project.git.run("clone", "--quiet", "--bare", f"file://{project.folder}", str(tmp_path / "clone"))
    return Git(tmp_path / "clone")


def test_each_tree_gets_its_own_commit_of_a_submodule(project, bumped):
    with project.sites(*bumped) as site:
        assert [ask(site(each), VALUE) for each in bumped] == ["1", "2"]


def test_a_submodule_that_was_never_cloned_stays_empty_and_is_noted(project, bumped, clone):
    with project.sites(*bumped, git=clone) as site:
        assert "'vendor/library' stayed empty" in site(bumped[1]).notes[0]


def test_a_clone_that_lacks_one_sides_commit_gives_no_result(project, bumped):
    project.git.run("update-index", "--cacheinfo", f"160000,{'1' * 40},vendor/library")
    project.git.run("commit", "--quiet", "--no-gpg-sign", "-m", "unfetched")
    with project.sites(bumped[1], "HEAD") as site:
        fault = fault_of(site, "HEAD")
    assert (fault.cause, fault.file) == ("infrastructure", "vendor/library")


def test_a_build_fetches_submodules_once_and_only_by_allowed_protocols(project, bumped, clone, tmp_path, monkeypatch):
    head = bumped[1]
    settings = {"git": clone, "strategy": "build", "build": "test -f vendor/library/value.py"}
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL", raising=False)
    with project.sites(head, **settings) as site:
        assert "'file' not allowed" in fault_of(site, head).message

    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    with project.sites(head, **settings) as site:
        assert ask(site(head), VALUE) == "2"
    shutil.rmtree(tmp_path / "library")
    with project.sites(head, git=clone, submodules=True) as site:
        assert ask(site(head), VALUE) == "2"


def test_a_submodules_server_is_sent_none_of_the_users_logins(project, tmp_path, monkeypatch):
    sent = []

    class Asks(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers.get("Authorization"))
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    (tmp_path / ".netrc").write_text("default login made-up password made-up\n")
    (tmp_path / ".gitconfig").write_text("[http]\nextraHeader = Authorization: Bearer made-up\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    with http.server.HTTPServer(("127.0.0.1", 0), Asks) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/library"
        project.commit({".gitmodules": f'[submodule "library"]\npath = library\nurl = {url}\n'})
        project.git.run("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},library")
        project.git.run("commit", "--quiet", "--no-gpg-sign", "-m", "Add a submodule")
        head = project.git.run("rev-parse", "HEAD")
        with project.sites(head, submodules=True) as site:
            assert "Fetching the submodule library failed" in fault_of(site, head).message
        server.shutdown()

    assert set(sent) == {None}


def test_both_sides_have_bytecode_and_an_edit_of_equal_length_is_not_hidden_by_it(project):
    base = project.commit({"src/lib/__init__.py": "from .value import VALUE", "src/lib/value.py": "VALUE = 1"})
    head = project.commit({"src/lib/value.py": "VALUE = 2"})
    with project.sites(base, head) as site:
        assert [ask(site(each), "import lib; print(lib.VALUE)") for each in (base, head)] == ["1", "2"]
        for commit in (base, head):
            names = {file.name for file in (site(commit).folder / "src/lib/__pycache__").iterdir()}
            assert names == {f"{name}.{sys.implementation.cache_tag}.pyc" for name in ("__init__", "value")}


def test_each_tree_gets_its_own_copy_of_a_folder_on_pythonpath(project, monkeypatch):
    commits = [project.commit({"lib/value.py": f"VALUE = {value}"}) for value in (1, 2)]
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "lib"))

    with project.sites(*commits) as site:
        assert [ask(site(each), "import value; print(value.VALUE)") for each in commits] == ["1", "2"]


def test_a_module_that_still_comes_from_the_working_tree_gives_no_result(project):
    case = f"import sys\nsys.path.insert(0, '{project.folder}/lib')\nimport value\nmodel = lambda: abs\n"
    commit = project.commit({"lib/value.py": "", "case.py": PRELUDE + case})

    with (
        project.sites(commit) as site,
        RoundRunner(lambda *_: site(commit), "test", CPU, slots_of(CPU, None)) as runner,
    ):
        (sample,) = runner.take(RoundSpec(case=make_case(), workers=[WorkerSpec(tree="tree", mode="eager")])).samples

    assert (sample.fault.cause, sample.fault.file) == ("infrastructure", "lib/value.py")
