"""Keeps fork servers, which have imported torch already, so that workers on the CPU start quickly."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from drperf.perf.environments.site import Site
from drperf.perf.measure.environment import PER_WORKER_VARIABLES, private_folders, toolchain_folder
from drperf.perf.measure.launch import start_interpreter
from drperf.perf.processes.handle import ProcessHandle

_IMPORT_S = 900
_MAX_SERVERS = 8


@dataclass(frozen=True)
class Imports:
    """What a fork server imports beside torch. `compiler` is `none`, `dynamo` or `inductor`."""

    compiler: str
    modules: tuple[str, ...] = ()


class ForkServer:
    def __init__(self, site: Site, environment: Mapping[str, str], imports: Imports) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._using = threading.Lock()
        self._looked_up: frozenset[str] | None = None
        with theirs:
            self._handle = start_interpreter("fork_server", site, environment, [theirs.fileno()], subprocess.DEVNULL)
        wanted = {"compiler": imports.compiler, "toolchains": str(toolchain_folder(site)), "modules": imports.modules}
        with suppress(OSError):
            self._channel.send(json.dumps(wanted).encode())

    @property
    def is_alive(self) -> bool:
        return self._handle.wait(0) is None

    def ready(self) -> frozenset[str]:
        """Waits for the imports, and returns the modules that they looked up. Empty if they failed."""
        with self._using:
            if self._looked_up is None:
                self._looked_up = frozenset()
                self._channel.settimeout(_IMPORT_S)
                with suppress(OSError, ValueError, TypeError):
                    self._looked_up = frozenset(json.loads(self._channel.recv(2**20)))
            return self._looked_up

    def fork(self, site: Site, environment: Mapping[str, str], pipes: Sequence[int], output: int) -> ProcessHandle:
        """Forks a worker, or starts a fresh interpreter if this server has died or hangs."""
        variables = {name: environment[name] for name in PER_WORKER_VARIABLES}
        request = {"folder": str(site.folder), "import_path": list(map(str, site.import_path)), "variables": variables}
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # ProcessHandle reports the failure
            socket.send_fds(self._channel, [json.dumps(request).encode()], [*pipes, output, theirs.fileno()])
        try:
            return ProcessHandle(ours, sandbox=self._handle.sandbox)
        except OSError:
            self.stop()  # or a server that hangs would hold up every later round too
        return start_interpreter("protocol", site, environment, pipes, output)

    def stop(self) -> None:
        self._handle.kill()
        self._channel.close()


class ForkServers:
    """Screening rounds share fork servers. A round that confirms a finding gets unused ones.

    A fork inherits its server's memory layout, so rounds from one server could all share the same layout bias.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._reused: dict[object, ForkServer] = {}
        self._spares: dict[object, ForkServer] = {}
        self._for_this_round: dict[object, ForkServer] = {}

    def for_workers(
        self, workers: Sequence[tuple[Site, Mapping[str, str]]], imports: Imports, fresh: bool, records: bool = False
    ) -> list[ForkServer | None]:
        """A fork server for each worker, or None where it failed. A fresh interpreter will then report the error.

        A worker that `records` must see all that is imported from its tree, so it gets no dedicated server.
        """
        self._end_round()
        # A fork inherits its server's mounts. Each tree's are in its own folder, so one server can hold them all.
        mounts = tuple(sorted({plan for site, _ in workers for plan in site.mounts}))

        def server(site: Site, environment: Mapping[str, str], dedicated: bool) -> ForkServer | None:
            if dedicated and records:
                return None
            with suppress(OSError, ValueError):
                home = site if dedicated else replace(site, folder=self._scratch, import_path=(), mounts=mounts)
                return self._server(home, environment, imports, fresh, dedicated)
            return None

        names = [_modules_in(site) for site, _ in workers]
        dedicated = [not _can_share_server(*worker) or "torch" in names[at] for at, worker in enumerate(workers)]
        servers = [server(*worker, is_dedicated) for worker, is_dedicated in zip(workers, dedicated, strict=True)]
        for at, worker in enumerate(workers):
            if not dedicated[at] and (shared := servers[at]) and shared.ready() & names[at]:
                servers[at] = server(*worker, True)
        for spare in self._spares.values():  # or its imports would run beside a timing
            spare.ready()
        return [each if each and each.ready() else None for each in servers]

    def close(self) -> None:
        for servers in (self._for_this_round, self._spares, self._reused):
            while servers:
                servers.popitem()[1].stop()

    def _server(
        self, home: Site, environment: Mapping[str, str], imports: Imports, fresh: bool, dedicated: bool
    ) -> ForkServer:
        inherited = {name: value for name, value in environment.items() if name not in PER_WORKER_VARIABLES}
        key = (home.python, home.folder, home.import_path, home.mounts, tuple(inherited.items()), imports)

        def start() -> ForkServer:
            folder = Path(tempfile.mkdtemp(prefix="fork-server-", dir=home.private or self._scratch))
            return ForkServer(home, {**environment, **private_folders(folder, folder)}, imports)

        if not fresh:
            # Reinserted, so that the dict stays in least-recently-used order.
            self._reused[key] = self._reused.pop(key) if key in self._reused else start()
            return self._reused[key]
        if key not in self._for_this_round:
            spare = self._spares.pop(key, None)
            self._for_this_round[key] = spare or start()
            if not (spare or dedicated):  # the next round's server imports on a second core, so it costs no time
                self._spares[key] = start()
        return self._for_this_round[key]

    def _end_round(self) -> None:
        while self._for_this_round:
            self._for_this_round.popitem()[1].stop()
        for servers in (self._reused, self._spares):
            for at, (key, server) in enumerate(reversed(list(servers.items()))):
                if at >= _MAX_SERVERS or (server.ready() and not server.is_alive):
                    servers.pop(key).stop()


def _can_share_server(site: Site, environment: Mapping[str, str]) -> bool:
    """Whether the site adds only its own tree to the import path. A relative PYTHONPATH is resolved at start-up."""
    if site.private:  # a fork shares its server's sandbox
        return False
    searched = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    return all(map(os.path.isabs, searched)) and all(each.is_relative_to(site.folder) for each in site.import_path)


def _modules_in(site: Site) -> set[str]:
    entries = (entry for folder in site.import_path if folder.is_dir() for entry in folder.iterdir())
    return {
        entry.name.partition(".")[0]
        for entry in entries
        if entry.suffix in (".py", ".so") or os.access(entry / "__init__.py", os.F_OK)
    }
