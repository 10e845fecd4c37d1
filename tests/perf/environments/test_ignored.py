import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from drperf.perf.environments.ignored import provide
from drperf.perf.environments.ignored.inventory import SMALL_BYTES
from drperf.perf.environments.prepare import prepared
from drperf.perf.git import Git
from drperf.perf.measure.device import slots_of
from drperf.perf.measure.device_kind import CPU
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.case import Case
from drperf.perf.model.environment import Environment
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from drperf.perf.processes.execute import execute
from drperf.perf.processes.space import Space
from drperf.perf.worker import tree
from tests.perf.environments.project import Project, wheel, write
from tests.perf.measure.trees import PRELUDE, make_case

LARGE = "w" * (SMALL_BYTES + 1)
CROWD = {f"data/images/{number}": "" for number in range(provide.MOST_LISTED // 2 + 1)}


def may_mount():
    trial = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", "/mnt"]
    return bool(shutil.which("unshare")) and subprocess.run(trial, capture_output=True).returncode == 0


needs_mounts = pytest.mark.skipif(not may_mount(), reason="this machine allows no mount namespace")


@pytest.fixture
def no_mounts(monkeypatch):
    monkeypatch.setattr(provide, "sys", SimpleNamespace(platform="darwin"))


@pytest.fixture(params=[pytest.param("mounted", marks=needs_mounts), "copied"])
def either_way(request):
    if request.param == "copied":
        request.getfixturevalue("no_mounts")


def shell(site, line):
    ended = execute(["/bin/sh", "-ec", line], site.folder, os.environ, 60, Space([]), mounts=site.mounts)
    assert ended.status == 0, ended.log
    return ended.log


def contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and ".git" not in each.parts)
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def test_every_kind_of_ignored_path_is_found_on_both_sides(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({".gitignore": "*.bin"})
    project.git.run("-c", "protocol.file.allow=always", "submodule", "add", str(library.folder), "vendor")
    base = project.commit({".gitignore": "weights/\nlogs/\n*.pt\n/link*", "pkg/.gitignore": "vocab\n_version.py"})
    head = project.commit({"m.py": ""})
    odd = os.fsdecode(b':(odd) "a,b"\n\xff*.pt')
    names = ["weights/deep/a", "pkg/vocab", "pkg/_version.py", "new/b.pt", "excluded", "vendor/c.bin", odd]
    write(project.folder, {**dict.fromkeys(names, "found"), ".git/info/exclude": "excluded", "untracked": ""})
    write(tmp_path, {"outside/d": "found"})
    (project.folder / "logs").mkdir()
    (project.folder / "link-out").symlink_to("../outside")
    (project.folder / "link-in").symlink_to(project.folder / "m.py")
    (project.folder / "link-nowhere").symlink_to("/nowhere")
    (tmp_path / "outside/loop").symlink_to(tmp_path / "outside")
    os.mkfifo(project.folder / "weights/pipe")

    with project.sites(base, head) as site:
        for folder in (site(base).folder, site(head).folder):
            assert {(folder / name).read_text() for name in (*names, "link-out/loop/d")} == {"found"}
            assert (folder / "logs").is_dir() and not (folder / "untracked").exists()
            assert (folder / "link-in").resolve() == folder / "m.py"


def test_no_write_reaches_the_users_files_or_the_other_side(project, tmp_path, either_way):
    base, head = project.commit({".gitignore": "data\nout\n*.pt"}), project.commit({"m.py": ""})
    write(project.folder, {"data/small": "s", "data/a,b:c/large": LARGE, "data/gone": LARGE, "one.pt": LARGE, **CROWD})
    write(tmp_path, {"outside/large": LARGE})
    (project.folder / "out").symlink_to(tmp_path / "outside")
    before = contents(project.folder), contents(tmp_path / "outside")
    look = "cat data/small data/*/large data/gone one.pt out/large data/images/* | cksum; ls data data/images out"

    with project.sites(base, head) as site:
        expected = shell(SimpleNamespace(folder=project.folder, mounts=()), look)
        assert shell(site(base), look) == expected
        shell(
            site(base),
            "for f in data/small data/*/large data/images/0 out/large; do echo more >> $f; done; echo new > one.pt;"
            'touch data/cache data/images/cache out/cache "$(realpath one.pt).cache"; chmod 600 out/large;'
            "mv data/gone data/moved; rm data/moved data/images/1; grep -q more out/large",
        )
        assert shell(site(head), look) == expected

    assert (contents(project.folder), contents(tmp_path / "outside")) == before


@needs_mounts
def test_large_files_and_full_folders_are_not_copied_and_workers_and_commands_read_them(project):
    case = PRELUDE + (
        "import pathlib\nhere = pathlib.Path(__file__).resolve().parent\n"
        "assert (here / 'data/huge').stat().st_size == 2**40 and len(list(here.rglob('images/*'))) > 500\n"
        "model = lambda: abs\n"
    )
    base, head = project.commit({".gitignore": "data", "case.py": case}), project.commit({"m.py": ""})
    write(project.folder, {"data/huge": "", **CROWD})
    os.truncate(project.folder / "data/huge", 2**40)
    command = Case(name="suite", modes=["eager"], command="test -s data/huge -a -e data/images/0 && exit 7")

    with (
        project.sites(base, head) as site,
        RoundRunner(lambda tree, _: site(tree), "t", CPU, slots_of(CPU, None)) as runner,
    ):
        specs = [WorkerSpec(tree=each, mode="eager") for each in (base, head)]
        assert [each.fault for each in runner.take(RoundSpec(case=make_case(), workers=specs)).samples] == [None, None]
        assert all(
            "status 7" in each.fault.message for each in runner.take(RoundSpec(case=command, workers=specs)).samples
        )
        assert contents(site(base).folder / "data") == {}


@needs_mounts
def test_a_full_folder_hides_no_credential_and_no_link_out_of_it(project, tmp_path):
    commit = project.commit({".gitignore": "data"})
    write(project.folder, {**CROWD, "data/images/deep/.env": ""})
    write(tmp_path, {"store/one": "mine"})
    (project.folder / "data/images/absolute").symlink_to(tmp_path / "store/one")
    (project.folder / "data/images/relative").symlink_to("../../../store/one")
    with project.sites(commit) as site:
        line = "cd data/images; test ! -e deep/.env; cat absolute relative; echo > absolute"
        assert shell(site(commit), line) == "minemine"
    assert (tmp_path / "store/one").read_text() == "mine"


@needs_mounts
def test_a_process_whose_mounts_fail_does_not_start(project):
    commit = project.commit({".gitignore": "data"})
    write(project.folder, {"data/large": LARGE})
    with project.sites(commit) as site:
        prepared_site = site(commit)
        shutil.rmtree(project.folder / "data")
        with pytest.raises(OSError, match="the ignored files cannot be mounted"):
            shell(prepared_site, "true")


def test_an_ignored_module_may_be_imported_from_the_working_tree(project, monkeypatch):
    commit = project.commit({".gitignore": "vendor"})
    write(project.folder, {"vendor/extra.py": ""})
    monkeypatch.setitem(sys.modules, "extra", SimpleNamespace(__file__=f"{project.folder}/vendor/extra.py"))
    monkeypatch.setenv("DRPERF_CHECKOUT", str(project.folder))
    with project.sites(commit) as site:
        monkeypatch.setattr(tree, "root", site(commit).folder)
        assert tree.foreign_file() is None


def test_without_mounts_what_does_not_fit_is_left_out_and_named(project, no_mounts):
    commit = project.commit({".gitignore": "data"})
    write(project.folder, {"data/huge": "", "data/large": LARGE})
    os.truncate(project.folder / "data/huge", 2**40)
    with project.sites(commit) as site:
        assert list(contents(site(commit).folder / "data")) == ["large"]
        assert "'data/huge' is left out" in site(commit).notes[0]


def test_a_pr_may_start_or_stop_tracking_a_file(project):
    write(project.folder, {"kept/deleted": ""})
    project.commit({"stops": "tracked"})
    base = project.commit({".gitignore": "starts\nkept/\nnew.py"})
    project.git.run("rm", "--cached", "--quiet", "stops", "kept/deleted")
    head = project.commit(
        {".gitignore": "stops\nkept/", "starts": "s", "stops": "mine", "new.py": "", "kept/deleted": None}
    )

    with project.sites(base, head) as site:
        old, new = (contents(site(each).folder) for each in (base, head))
    assert (old["starts"], old["stops"], "new.py" in old) == (b"s", b"tracked", False)
    assert (new["starts"], new["stops"]) == (b"s", b"mine")

    project.git.run("checkout", "--quiet", "--force", base)
    with project.sites(base, head) as site:
        assert "kept/deleted" not in contents(site(head).folder)


def test_nothing_is_written_through_a_link_that_a_tree_has(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project.folder / "data").symlink_to(tmp_path / "outside")
    base = project.commit({})
    head = project.commit({"data": None, ".gitignore": "data"})
    write(project.folder, {"data/inner/file": ""})
    with project.sites(base, head) as site:
        assert site(base) and (site(head).folder / "data/inner/file").exists()
    assert not list((tmp_path / "outside").iterdir())


def test_credentials_environments_and_copies_of_tracked_code_are_left_out(project):
    sources = {"src/pkg/__init__.py": "", "src/pkg/net.py": "SPEED = 1", "m.py": "SPEED = 1"}
    base = project.commit(sources)
    head = project.commit({"m.py": "SPEED = 2"})
    secrets = {".env": "", "keys/id_rsa": "", "gha-creds-1.json": "", "note": "-BEGIN PRIVATE KEY-----\nmadeup"}
    copies = ["build/lib/pkg/__init__.py", "build/lib/m.py", "out/pkg/__init__.py", "out/pkg/net.py", "pkg/__init__.py"]
    tooling = ["__pycache__/m.pyc", "env/pyvenv.cfg", "node_modules/a", "cmake/CMakeCache.txt", "m.abi3.so"]
    wanted = ["tokenizer.json", "tokens.txt", "pkg.egg-info/PKG-INFO", "src/pkg/_C.so", "other/pkg/m.py"]
    write(project.folder, {**secrets, **dict.fromkeys((*copies, *tooling, *wanted), "#"), "saved/m.py": "SPEED = 2"})
    write(project.folder, {".git/info/exclude": "*"})

    with project.sites(base, head) as site:
        found = {path for path in contents(site(base).folder) if not path.startswith("src/pkg/__pycache__")}
        assert found == {*sources, *wanted}
        assert "'.env' (and 3 more) is left out" in site(base).notes[0]


def test_a_built_extension_is_left_out_where_its_sources_differ(project):
    base, head = project.commit({".gitignore": "*.so", "op.cpp": "1"}), project.commit({"op.cpp": "2"})
    write(project.folder, {"_C.so": "", ".git/info/exclude": "data", "data/images/_C.so": "", **CROWD})
    with project.sites(base, head) as site:
        assert [shell(site(each), "find . -name _C.so") for each in (base, head)] == ["", ""]
        assert "`environment.strategy: build`" in site(head).notes[0]


def test_a_build_neither_sees_nor_keeps_ignored_files(project, cache):
    commit = project.commit({".gitignore": "weights\n*.so\nmade"})
    settings = {"strategy": "build", "build": "test ! -e weights && echo own > made"}
    for version in "12":
        write(project.folder, {"weights": version, "made": "the user's", "stale.so": ""})
        with project.sites(commit, **settings) as site:
            assert shell(site(commit), "test ! -e stale.so; cat made weights") == f"own\n{version}"
    assert len(list(cache.glob("build-*.ready"))) == 1
    assert not list(cache.rglob("weights"))


def test_run_finds_them_in_a_copy_too(project, tmp_path):
    commit = project.commit({".gitignore": "weights", "pkg/__init__.py": ""})
    write(project.folder, {"weights": "found", "pkg/weights": ""})
    wheel(tmp_path / commit, "pkg", "1", {"pkg/__init__.py": ""})
    environment = Environment(strategy="wheel", wheel=f"{tmp_path}/{{commit}}/*.whl")
    with prepared(None, project.stack([commit]), sys.executable, print, {"mine": project.folder}) as sites:
        site = sites("mine", environment)
        assert shell(site, "test ! -e pkg/weights; cat weights") == "found"


def test_a_bare_repository_gives_none(project):
    commit = project.commit({".gitignore": "weights"})
    write(project.folder, {"weights": ""})
    with project.sites(commit, git=Git(project.folder / ".git")) as site:
        assert not (site(commit).folder / "weights").exists()
