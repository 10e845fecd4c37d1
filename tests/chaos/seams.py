"""Traps at the points where a server touches the world: each SQL statement, git call and HTTP request."""

import contextlib
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import requests
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from drperf.perf.git import Git

_ABOUT_FIXED_OBJECTS = re.compile(
    r"(rev-parse|rev-list|merge-base|merge-tree|diff-tree|ls-tree|commit-tree -\S+|cat-file( blob)?)"
    r"( -(?!-stdin|-missing)[\w-]+| merge| [0-9a-f]{40}(\^|\^\{\w+\}|\.\.[0-9a-f]{40})?)+( -- .*)?"
)


class Killed(BaseException):
    """No handler of the server's catches it, and every later seam raises it too, so nothing is cleaned up."""


@dataclass
class Trap:
    """Springs once, at the seam that matches `where` after `skip` others have."""

    where: str
    skip: int
    spring: Callable
    holds_no_lock: bool = False
    """It lets others work, in the one thread that there is, so it cannot spring inside a transaction."""


class Seams:
    """`node` is the server whose code is running in the test's thread, if any is."""

    def __init__(self, database):
        self.database = database
        self.node = None
        self.traps = []
        self.delivering = False
        self._thread = threading.current_thread()

    @contextlib.contextmanager
    def installed(self):
        git = self._around(_remembering(Git.raw), lambda _, *args: f"git {args[2] if args[0] == '-c' else args[0]}")
        http = self._around(requests.Session.send, lambda _, request: f"{request.method} {_route(request.path_url)}")
        with mock.patch.object(Git, "raw", git), mock.patch.object(requests.Session, "send", http):
            yield

    @contextlib.contextmanager
    def running(self, node):
        before, self.node = self.node, node
        try:
            yield
        finally:
            self.node = before

    def watch(self, node):
        engine = node.server.database.engine

        @event.listens_for(engine, "begin")
        def begin(connection):
            if self._is_ours():
                self._reach("before BEGIN")
                node.connections = [*(c for c in node.connections if c.in_transaction()), connection]

        @event.listens_for(engine, "before_cursor_execute")
        def execute(connection, cursor, statement, *_):
            if self._is_ours():
                table = re.search(r"(?:FROM|INTO|UPDATE) (\w+)", statement)
                self._reach(f"before {statement.split()[0]} {table[1] if table else ''}")
            elif threading.current_thread() is not self._thread and not self.delivering:
                # The thread that renews leases goes by the machine's clock, which no seed could repeat.
                raise OperationalError(statement, None, TimeoutError())
            self.database.before_statement()

        event.listen(engine, "commit", lambda _: self._is_ours() and self._reach("before COMMIT"))

    def _is_ours(self):
        return self.node is not None and threading.current_thread() is self._thread

    def _around(self, function, describe):
        def seam(*args, **options):
            if not self._is_ours():
                return function(*args, **options)
            self._reach(f"before {describe(*args)}")
            result = function(*args, **options)
            self._reach(f"after {describe(*args)}")
            return result

        return seam

    def _reach(self, seam):
        node = self.node
        if node.dead:
            raise Killed
        for trap in self.traps:
            if re.search(trap.where, seam) and not (trap.holds_no_lock and node.in_transaction):
                trap.skip -= 1
                if trap.skip < 0:
                    self.traps.remove(trap)
                    with self.running(None):
                        trap.spring(node, seam)
                    return


def _remembering(raw):
    """Starts git only once for each question about fixed objects in one repository. Processes are half of a seed."""
    answers = {}

    def remembering(git, *args, **options):
        if not _ABOUT_FIXED_OBJECTS.fullmatch(" ".join(args)):
            return raw(git, *args, **options)
        if (git.path, args) not in answers:
            answers[git.path, args] = raw(git, *args, **options)
        return answers[git.path, args]

    return remembering


def _route(path):
    return re.sub(r"/([0-9a-f]{20,}|\d+)\b", "/N", path.partition("?")[0].rpartition("/models")[2])[:60]
