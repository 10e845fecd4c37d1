import json
import os
import subprocess
import sys

import pytest

HEADER = "dev,name,batch_size,abs_latency\n"


def unread(folder, *args):
    """The exit status of drperf where nobody reads its stdout or its stderr."""
    (folder / "fast").write_text(HEADER + "cpu,a,1,1\n")
    (folder / "slow").write_text(HEADER + "cpu,a,1,9\n")
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with os.fdopen(writer, "wb") as pipe:
        command = [sys.executable, "-m", "drperf.bot.cli", *args]
        return subprocess.run(command, cwd=folder, env=environment, stdout=pipe, stderr=pipe).returncode


@pytest.mark.parametrize(("new", "status", "outcome"), [("fast", 0, "pass"), ("slow", 1, "blocked")])
def test_a_verdict_keeps_its_status_and_its_file(tmp_path, new, status, outcome):
    assert unread(tmp_path, "diff", "fast", new, "--json", "out.json") == status
    assert json.loads((tmp_path / "out.json").read_text())["outcome"] == outcome


@pytest.mark.parametrize(
    ("args", "status"),
    [("--help", 0), ("nothing", 2), ("diff fast missing", 2), ("diff fast slow --json /dev/stdout", 1)],
)
def test_the_status_is_the_commands_own(tmp_path, args, status):
    assert unread(tmp_path, *args.split()) == status
