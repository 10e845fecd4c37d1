"""A wheel, installed where the checkout cannot be imported, and used as docs/getting-started.md says."""

import ast
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import time
import venv
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from drperf.bot.install.files import EXAMPLE_PATH
from drperf.bot.report.markdown import COMMENT_MARKER
from drperf.perf.config import CONFIG_PATH
from tests.fake_github import FakeGitHub
from tests.release.manual import ROOT, blocks

PAGE = "getting-started.md"
HELP = """
import sys
from drperf.bot.cli import COMMANDS, main

for command in ([], *([name] for name in COMMANDS)):
    assert main([*command, "--help"], "drperf", standalone_mode=False) == 0
print(sys.modules["drperf"].__file__, "torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Its dependencies are borrowed from the tests' own environment, so nothing is downloaded."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", folder, ROOT], check=True)
    venv.create(folder / "venv", symlinks=True)
    (wheel,), (site,), programs = folder.glob("*.whl"), folder.glob("venv/lib/*/site-packages"), folder / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--no-compile", wheel], check=True, cwd=folder)
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return SimpleNamespace(site=site, programs=programs)


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_it_holds_every_template_and_workflow(installed):
    for name in ("templates", "workflows"):
        source, packed = (
            {p.relative_to(top) for p in (top / name).rglob("*")} for top in (ROOT, installed.site / "drperf")
        )
        assert source == packed


def test_it_installs_one_name(installed):
    assert {path.name.partition("-")[0] for path in installed.site.iterdir() if path.is_dir()} == {"drperf"}


@pytest.mark.parametrize("package_files", [(), ("__init__.py",)])
@pytest.mark.parametrize("name", ["perf", "bot"])
@pytest.mark.parametrize("editable", [False, True])
def test_a_users_own_package_works_beside_it(installed, tmp_path, editable, name, package_files):
    (tmp_path / name).mkdir()
    for file in ("mine.py", *package_files):
        (tmp_path / name / file).touch()
    script = f"import {name}.mine; from drperf.bot.cli import main; main(['gate', '--help'])"
    python = sys.executable if editable else installed.programs / "python"
    assert subprocess.run([python, "-c", script], cwd=tmp_path, capture_output=True).returncode == 0


def test_it_requires_just_what_it_imports(installed):
    (distribution,) = metadata.distributions(name="drperf", path=[str(installed.site)])
    required = list(map(Requirement, distribution.requires))
    always = {canonicalize_name(each.name) for each in required if not each.marker}
    modules = {name for path in installed.site.rglob("*.py") for name in imports_of(path)}
    owners = metadata.packages_distributions()
    imported = {canonicalize_name(owners[name][0]) for name in modules - sys.stdlib_module_names - {"drperf"}}
    assert imported - {"torch", "transformers"} == always
    assert "drperf" not in {each.name for each in required}, "An extra would install that name from an index."


def test_no_help_imports_torch(installed, tmp_path):
    said = subprocess.check_output([installed.programs / "python", "-I", "-c", HELP], cwd=tmp_path, text=True)
    assert said.splitlines()[-1] == f"{installed.site}/drperf/__init__.py False"


def test_a_new_user_gets_from_init_to_a_comment(installed, tmp_path):
    with FakeGitHub(tmp_path / "github") as github:
        repo = github.create_repository("acme/models", {"README.md": "Models\n"})
        repo.set_permission("author", "admin")
        checkout = repo.clone("author")
        home = Path(checkout.environment["HOME"])
        environment = checkout.environment | {
            "PATH": f"{installed.programs}{os.pathsep}{os.environ['PATH']}",
            "DRPERF_API_URL": github.api_url,
            "DRPERF_PORT": "0",
            "DRPERF_LOCK_DIR": os.environ["DRPERF_LOCK_DIR"],
        }

        def type_in(commands, folder=checkout.path, status=0):
            done = subprocess.run(["sh", "-ec", commands], cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout

        def edit(name, old, new):
            before = (checkout.path / name).read_text()
            assert old in before
            (checkout.path / name).write_text(before.replace(old, new))

        init, *rest = blocks(PAGE, "Measure a model")[0].splitlines()
        type_in(init)
        edit(CONFIG_PATH, "backend: inductor", "backend: eager")
        edit(CONFIG_PATH, "[backed, unbacked]", "[unbacked]")
        edit(CONFIG_PATH, "%", "000%")  # so that no timing decides anything
        edit(CONFIG_PATH, 'app: "drperf-acme"', f"app: {github.app_slug}")
        assert "example" in type_in("\n".join(rest))

        (patch,), (compare,), (shown,) = (blocks(PAGE, "Judge a change", kind) for kind in ("diff", "sh", "text"))
        edit(EXAMPLE_PATH, re.sub(r"(?m)^\+.*\n|^ ", "", patch), re.sub(r"(?m)^.", "", patch))
        report = type_in(compare, status=1)
        assert set(shown.splitlines()) <= set(report.splitlines()), report

        push, start = blocks(PAGE, "Get a comment on a PR")
        type_in(push)
        pull = repo.pull(repo.open_pull("chunks", "Run very large batches in chunks", user="author"))
        (home / "app.pem").write_text(github.private_key)
        doctor, serve = start.replace("12345", shlex.quote(str(github.app_id))).splitlines()
        type_in(doctor, home)
        with subprocess.Popen(["sh", "-c", f"exec {serve}"], cwd=home, env=environment) as server:
            try:
                deadline = time.monotonic() + 120
                while not (pull.comments and pull.checks) and server.poll() is None and time.monotonic() < deadline:
                    time.sleep(0.1)
            finally:
                server.terminate()
        assert server.returncode == 0
        assert pull.comments[0].body.startswith(COMMENT_MARKER) and pull.checks[0].name == "Dr. Perf"
