"""A user's repository, and `drperf` run in it as a process of its own."""

import json
import subprocess
import sys
import textwrap

DRPERF = [sys.executable, "-P", "-m", "drperf.bot.cli"]


class Project:
    def __init__(self, folder):
        self.path, self._results = folder / "project", folder / "results.json"
        self.path.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *args):
        identity = ["-c", "user.name=author", "-c", "user.email=author@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(
            ["git", *identity, *args], cwd=self.path, check=True, capture_output=True, text=True
        ).stdout

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text))

    def commit(self, message, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)

    def start(self, *args):
        command = [*DRPERF, *args, "--json", self._results]
        return subprocess.Popen(command, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def drperf(self, *args):
        with self.start(*args) as process:
            out, err = process.communicate()
        assert "Traceback" not in err
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    @property
    def results(self):
        return json.loads(self._results.read_text())

    def files(self):
        """Every file with its content, git's own too."""
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}


def config(*names, top="backend: eager\nmodes: [unbacked]"):
    """Only a change far beyond any machine's noise passes these thresholds, so no test depends on luck."""
    cases = [f"  - {{name: {n}, model: '{n}.py:model', inputs: '{n}.py:inputs', sizes: {{batch: 4}}}}" for n in names]
    thresholds = "thresholds: {latency: 200%, gap: 200%, compile_time: 2000%, memory: 2000%}"
    return {".github/drperf.yml": "\n".join([top, thresholds, "cases:", *cases, ""])}


def model(*body):
    lines = ["import torch", "def inputs(batch): return (torch.randn(batch, 64),)", "def model(): return forward"]
    return "\n".join([*lines, "def forward(x):", *(f"    {line}" for line in body), "    return x.sin()", ""])
