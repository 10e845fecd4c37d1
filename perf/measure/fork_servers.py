"""Interpreters that have imported torch, so that a worker on the CPU starts by a fork."""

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

from drperf.perf.environments.cache import cache_root
from drperf.perf.environments.site import Site
from drperf.perf.measure.environment import SEATS_OWN, private_folders
from drperf.perf.measure.launch import interpreter_for
from drperf.perf.processes.handle import ProcessHandle

_IMPORT_S = 900
_MOST_KEPT = 8


@dataclass(frozen=True)
class Imports:
    """What a parent imports beside torch. `compiler` is `none`, `dynamo` or `inductor`."""

    compiler: str
    modules: tuple[str, ...] = ()


class ForkServer:
    def __init__(self, site: Site, environment: Mapping[str, str], imports: Imports) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._using = threading.Lock()
        self._looked_for: frozenset[str] | None = None
        with theirs:
            self._leash = interpreter_for("parent", site, environment, [theirs.fileno()], subprocess.DEVNULL)
        wanted = {"compiler": imports.compiler, "toolchains": str(cache_root()), "modules": imports.modules}
        with suppress(OSError):
            self._channel.send(json.dumps(wanted).encode())

    @property
    def is_alive(self) -> bool:
        return self._leash.wait(0) is None

    def ready(self) -> frozenset[str]:
        """Waits for its imports, and gives the modules that they looked for: none, if they failed."""
        with self._using:
            if self._looked_for is None:
                self._looked_for = frozenset()
                self._channel.settimeout(_IMPORT_S)
                with suppress(OSError, ValueError, TypeError):
                    self._looked_for = frozenset(json.loads(self._channel.recv(2**20)))
            return self._looked_for

    def fork(self, site: Site, environment: Mapping[str, str], pipes: Sequence[int], output: int) -> ProcessHandle:
        """A parent that has died or hangs gives way to a fresh interpreter."""
        variables = {name: environment[name] for name in SEATS_OWN}
        order = {"folder": str(site.folder), "import_path": list(map(str, site.import_path)), "variables": variables}
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # the leash will say so
            socket.send_fds(self._channel, [json.dumps(order).encode()], [*pipes, output, theirs.fileno()])
        try:
            return ProcessHandle(ours)
        except OSError:
            self.stop()  # or a parent that hangs would hold up every later round too
        return interpreter_for("protocol", site, environment, pipes, output)

    def stop(self) -> None:
        self._leash.kill()
        self._channel.close()


class ForkServers:
    """Rounds that screen share their parents. A round that confirms a finding gets parents that no other has used.

    Forks have their parent's memory layout, so rounds from one parent could all agree on an accident of it.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._kept: dict[object, ForkServer] = {}
        self._spares: dict[object, ForkServer] = {}
        self._for_this_round: dict[object, ForkServer] = {}

    def for_seats(
        self, seats: Sequence[tuple[Site, Mapping[str, str]]], imports: Imports, fresh: bool
    ) -> list[ForkServer | None]:
        """None for a seat whose parent failed: a fresh interpreter will say why."""
        self._end_round()
        # A fork has its parent's mounts. Each tree's are in its own folder, so one parent can hold those of all.
        mounts = tuple(sorted({plan for site, _ in seats for plan in site.mounts}))

        def parent(site: Site, environment: Mapping[str, str], own: bool) -> ForkServer | None:
            with suppress(OSError, ValueError):
                home = site if own else replace(site, folder=self._scratch, import_path=(), mounts=mounts)
                return self._parent(home, environment, imports, fresh, own)
            return None

        names = [_modules_in(site) for site, _ in seats]
        own = [not _is_plain(*seat) or "torch" in found for seat, found in zip(seats, names, strict=True)]
        parents = [parent(*seat, is_own) for seat, is_own in zip(seats, own, strict=True)]
        for at, seat in enumerate(seats):
            if not own[at] and (shared := parents[at]) and shared.ready() & names[at]:
                parents[at] = parent(*seat, True)
        for spare in self._spares.values():  # or its imports would run beside a timing
            spare.ready()
        return [each if each and each.ready() else None for each in parents]

    def close(self) -> None:
        for parents in (self._for_this_round, self._spares, self._kept):
            while parents:
                parents.popitem()[1].stop()

    def _parent(
        self, home: Site, environment: Mapping[str, str], imports: Imports, fresh: bool, own: bool
    ) -> ForkServer:
        inherited = {name: value for name, value in environment.items() if name not in SEATS_OWN}
        key = (home.python, home.folder, home.import_path, home.mounts, tuple(inherited.items()), imports)

        def start() -> ForkServer:
            folder = Path(tempfile.mkdtemp(prefix="parent-", dir=self._scratch))
            return ForkServer(home, {**environment, **private_folders(folder, folder)}, imports)

        if not fresh:
            # Put back at the end, so that the first is the one that was used longest ago.
            self._kept[key] = self._kept.pop(key) if key in self._kept else start()
            return self._kept[key]
        if key not in self._for_this_round:
            if key not in self._spares:
                self._for_this_round[key] = start()
                if not own:  # on a second core, the next round's costs no time
                    self._spares[key] = start()
            else:
                self._for_this_round[key] = self._spares.pop(key)
        return self._for_this_round[key]

    def _end_round(self) -> None:
        while self._for_this_round:
            self._for_this_round.popitem()[1].stop()
        for parents in (self._kept, self._spares):
            for at, (key, parent) in enumerate(reversed(list(parents.items()))):
                if at >= _MOST_KEPT or (parent.ready() and not parent.is_alive):
                    parents.pop(key).stop()


def _is_plain(site: Site, environment: Mapping[str, str]) -> bool:
    """Whether all that it adds to the interpreter is the tree itself. A relative PYTHONPATH is fixed at start-up."""
    searched = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    return all(map(os.path.isabs, searched)) and all(each.is_relative_to(site.folder) for each in site.import_path)


def _modules_in(site: Site) -> set[str]:
    entries = (entry for folder in site.import_path if folder.is_dir() for entry in folder.iterdir())
    return {
        entry.name.partition(".")[0]
        for entry in entries
        if entry.suffix in (".py", ".so") or os.access(entry / "__init__.py", os.F_OK)
    }
