"""Starts a fresh interpreter that runs a worker or a fork server."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from drperf.perf.environments.site import Site
from drperf.perf.processes.handle import ProcessHandle, start

Role = Literal["protocol", "fork_server"]  # the module of perf.worker whose `serve` it runs
_START = Path(__file__).resolve().parents[1] / "worker" / "start.py"


def start_interpreter(
    role: Role, site: Site, environment: Mapping[str, str], pipes: Sequence[int], output: int
) -> ProcessHandle:
    import_path = json.dumps([str(folder) for folder in site.import_path])
    command = [site.python, str(_START), role, import_path, *map(str, pipes)]
    return start(command, site.folder, environment, output, pipes, site.mounts, site.grants)
