"""Imports torch once, and forks workers. It runs no case's code and no operator, so it has no thread to lose.

On its socket it takes what to import, and answers with the top-level modules that were looked for. Each later
message comes with a worker's pipes; the last of them gets the worker's process ID, and then its exit status.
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

from . import protocol, tree

_MESSAGE_BYTES = 2**17


class _Lookups:
    """A tree that has one of these modules would have changed what was imported, even if none was found."""

    def __init__(self) -> None:
        self.names = set(sys.modules)

    def find_spec(self, name: str, *_: Any) -> None:
        self.names.add(name)


def serve(import_path: list[str], socket_fd: int) -> None:
    channel = socket.socket(fileno=socket_fd)
    channel.set_inheritable(False)
    tree.enter(import_path)
    channel.send(json.dumps(_import(**json.loads(channel.recv(_MESSAGE_BYTES)))).encode())
    gc.freeze()
    waiting: dict[int, int] = {}
    signal.signal(signal.SIGCHLD, lambda *_: _reap(waiting))
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, _MESSAGE_BYTES, 4)
        if not message:
            os._exit(0)
        *pipes, status = descriptors
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if (pid := os.fork()) == 0:
            for descriptor in (channel.detach(), *waiting.values()):
                os.close(descriptor)
            _become_worker(json.loads(message), pipes, status)
        waiting[pid] = status
        for descriptor in pipes:
            os.close(descriptor)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


def _import(compiler: str, toolchains: str, modules: list[str]) -> list[str]:
    lookups = _Lookups()
    sys.meta_path.insert(0, lookups)
    importlib.import_module(".cell", __package__)
    from .internals.toolchain import load_compiler

    load_compiler(compiler, "cpu", toolchains)
    for name in modules:
        with suppress(ImportError):  # the case will say so
            importlib.import_module(name)
    sys.meta_path.remove(lookups)
    return sorted({name.partition(".")[0] for name in lookups.names})


def _reap(waiting: dict[int, int]) -> None:
    for pid in list(waiting):
        with suppress(OSError, KeyError):  # another SIGCHLD may interrupt this one
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                with os.fdopen(waiting.pop(pid), "w") as pipe:
                    print(os.waitstatus_to_exitcode(status), file=pipe)


def _become_worker(order: dict[str, Any], pipes: list[int], status: int) -> NoReturn:
    from .internals.toolchain import follow_environment

    try:
        commands, replies, output = pipes
        os.setsid()
        os.write(status, b"%d\n" % os.getpid())
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.close(status)
        os.chdir(order["folder"])
        os.environ.update(order["variables"])
        tempfile.tempdir = None
        follow_environment()
        protocol.serve(order["import_path"], commands, replies)
    finally:
        os._exit(1)
