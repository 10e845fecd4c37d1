import functools
import http.server
import subprocess
import sys
import threading

import pytest

from tests.perf.environments.project import TORCH, Project, write


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return tmp_path / "cache" / "drperf" / "kept"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def installed(tmp_path, project):
    """The folder of a stand-in torch, built from the project's first commit and installed in the project's Python."""
    commit = project.commit({**TORCH, "torch/csrc/Module.cpp": "int one;"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    project.python = str(tmp_path / "venv/bin/python")
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    version = f"__version__ = '2.13.0'\ngit_version = '{commit}'\n"
    write(packages, {**TORCH, "torch/_C.py": "", "torch/lib/libtorch.so": "binary", "torch/version.py": version})
    subprocess.run([project.python, "-m", "compileall", "-q", packages], check=True)
    return packages / "torch"


@pytest.fixture
def served(tmp_path):
    """A folder, and its URL on loopback."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
