"""A fork server: imports torch once, and forks workers. It runs no operator, so it has no threads to lose in a fork.

The first message on its socket says what to import, and the reply lists the top-level modules that were looked up.
Each later message carries a worker's pipes, and last the control socket of its subreaper.
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from typing import Any, NoReturn

from . import protocol, subreaper, tree

_MESSAGE_BYTES = 2**17


class _Lookups:
    """Records every module that is looked up, found or not. A tree that has one of them needs its own server."""

    def __init__(self) -> None:
        self.names = set(sys.modules)

    def find_spec(self, name: str, *_: Any) -> None:
        self.names.add(name)


def serve(import_path: list[str], socket_fd: int) -> None:
    channel = socket.socket(fileno=socket_fd)
    channel.set_inheritable(False)
    tree.enter(import_path)
    tree.looked_up[:] = _import(**json.loads(channel.recv(_MESSAGE_BYTES)))
    channel.send(json.dumps(tree.looked_up).encode())
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so the subreapers need no reaping
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, _MESSAGE_BYTES, 4)
        if not message:
            os._exit(0)
        if os.fork() == 0:
            try:
                channel.close()
                _become_subreaper(json.loads(message), *descriptors)
            finally:
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _import(compiler: str, toolchains: str, modules: list[str]) -> list[str]:
    lookups = _Lookups()
    sys.meta_path.insert(0, lookups)
    for runner in (".diagnosis", ".recording.runner"):
        importlib.import_module(runner, __package__)
    from .internals.toolchain import load_compiler

    load_compiler(compiler, "cpu", toolchains)
    for name in modules:
        with suppress(ImportError):  # the case will say so
            importlib.import_module(name)
    sys.meta_path.remove(lookups)
    return sorted({name.partition(".")[0] for name in lookups.names})


def _become_subreaper(request: dict[str, Any], commands: int, replies: int, output: int, control: int) -> None:
    subreaper.adopt_orphans()
    if (worker := os.fork()) == 0:
        os.close(control)
        _become_worker(request, commands, replies, output)
    for descriptor in (commands, replies, output):
        os.close(descriptor)
    subreaper.supervise(worker, control)


def _become_worker(request: dict[str, Any], commands: int, replies: int, output: int) -> NoReturn:
    from .internals.toolchain import follow_environment

    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    os.chdir(request["folder"])
    os.environ.update(request["variables"])
    tempfile.tempdir = None
    follow_environment()
    protocol.serve(request["import_path"], commands, replies)
