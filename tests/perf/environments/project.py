"""A small repository, and ways to prepare its commits and look into the result."""

import contextlib
import itertools
import os
import subprocess
import sys
import zipfile

import pytest

from drperf.perf.environments.prepare import prepared
from drperf.perf.environments.site import Unusable
from drperf.perf.git import Git
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.environment import Environment

IDENTITY = {f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
# As with the real one, the sources alone do not import.
TORCH = {
    "torch/__init__.py": "from . import _C\n",
    "torch/_inductor/__init__.py": "",
    "torch/_inductor/lowering.py": "SPEED = 1\n",
    "torch/old/__init__.py": "",
}


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (folder / path).unlink()
        else:
            (folder / path).write_text(text)


def wheel(folder, name, version, files, tag="py3-none-any"):
    about = f"{name}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for inner, text in files.items():
            archive.writestr(inner, text)
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


def ask(site, code):
    """What the code prints where a worker's child process would run it."""
    variables = {**os.environ, **site.variables, "PYTHONPATH": os.pathsep.join(map(str, site.import_path))}
    done = subprocess.run([site.python, "-B", "-c", code], cwd=site.folder, env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def fault_of(site, commit):
    with pytest.raises(Unusable) as raised:
        site(commit)
    return raised.value.fault


class Project:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.git, self.python = folder, Git(folder, IDENTITY), sys.executable
        self.git.run("init", "--quiet", "--initial-branch=main")

    def commit(self, files):
        write(self.folder, files)
        self.git.run("add", "--all")
        self.git.run("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "-m", "change")
        return self.git.run("rev-parse", "HEAD")

    def stack(self, commits):
        trees = [Tree(tree=self.git.tree(commit), commit=commit) for commit in commits]
        pairs = [Pair(base=a.tree, head=b.tree, merge_base=trees[0].tree) for a, b in itertools.pairwise(trees)]
        return Comparison(trees=trees, pairs=pairs, cases=(), runner="test")

    @contextlib.contextmanager
    def sites(self, *commits, git=None, **settings):
        """Gives a function from each commit of a stack to its site."""
        with prepared(git or self.git, self.stack(commits), self.python, lambda _: None) as sites:
            yield lambda commit: sites(self.git.tree(commit), Environment(**settings))
