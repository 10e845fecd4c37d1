"""Result files from real compiles and timings, with this machine's names taken out."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from drperf.bot.install.files import EXAMPLE_PATH
from tests.release.manual import ROOT

FORWARD = "        return self.layers(x)\n"
CHANGES = {
    "Apply the layers three times": "        x = self.layers(self.layers(x))\n",
    "Pass very large batches through": "        if x.shape[0] > 1024:\n            return x\n",
}


def result_files(folder):
    """By file name. The stack's first commit is slower, and its second branches on the batch size."""

    def call(*command, status=0):
        environment = os.environ | {"TMPDIR": str(folder.parent)}
        done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
        assert done.returncode == status, done.stdout

    def commit(title):
        call("git", "add", "--all")
        call("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--no-gpg-sign", "-m", title)

    drperf = sys.executable, "-m", "drperf.bot.cli"
    call("git", "init", "--initial-branch=main")
    call(*drperf, "init", "--source", "git+https://github.example.com/acme/drperf@v1")
    commit("Add Dr. Perf")
    call(*drperf, "run", "--rounds", "2", "--json", ".git/run.json")
    traffic = "-c", "traffic={batch: {min: 1, max: 8}}", "--modes", "backed,unbacked,auto,size_oblivious"
    call(*drperf, "run", "--rounds", "2", *traffic, "--json", ".git/traffic.json")
    call("git", "switch", "--quiet", "--create", "topic")
    for title, lines in CHANGES.items():
        example = folder / EXAMPLE_PATH
        example.write_text(example.read_text().replace(FORWARD, lines + FORWARD))
        commit(title)
    call(*drperf, "compare", "main", "topic", "--stack", "--json", ".git/compare.json", status=1)
    call(*drperf, "bisect", "main", "topic~1", "--modes", "backed", "--json", ".git/bisect.json", status=1)
    return {path.name: _anonymous(path.read_text(), folder) for path in (folder / ".git").glob("*.json")}


def _anonymous(text, folder):
    environment = json.loads(text)["environment"]
    for key, name in (("host", "bench-1"), ("device_name", "Example CPU")):
        text = text.replace(f'"{key}":{json.dumps(environment[key], ensure_ascii=False)}', f'"{key}":"{name}"')
    places = {folder: "models", sys.prefix: "venv", sys.base_prefix: "python", ROOT: "drperf"}
    places |= {folder.parent: "scratch", Path.home(): "home", os.environ.get("XDG_CACHE_HOME", folder): "cache"}
    names = {str(path): name for path, name in reversed(places.items())}
    found = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w/])({found})(?![\w.-])", lambda path: f"/example/{names[path[0]]}", text)
