"""The servers of one seed, stepped in the test's own thread, and the way that webhooks reach them."""

import contextlib

from drperf.bot.server import Server
from drperf.bot.settings import ServerSettings
from drperf.bot.store import DatabaseError
from drperf.perf.errors import InputError
from tests.chaos.seams import Killed

_MOST_STEPS = 200


class Node:
    """One machine. Its folder outlives the servers that run on it."""

    def __init__(self, name, settings):
        self.name, self.settings = name, settings
        self.server = None
        self.dead = self.stalled = False
        self.back_at = 0
        self.connections = []

    @property
    def in_transaction(self):
        return any(connection.in_transaction() for connection in self.connections)


class Cluster:
    def __init__(self, github, clock, seams, folder, size, dice):
        self.github, self.clock, self.seams, self.dice = github, clock, seams, dice
        shared = {
            "app_id": github.app_id,
            "private_key": github.private_key,
            "api_url": github.api_url,
            "webhook_secret": github.webhook_secret,
            "database_url": seams.database.url,
            "dashboard": "off",
            "threads": 0,
        }
        self.nodes = [Node(name, ServerSettings(data=folder / name, **shared)) for name in "AB"[:size]]

    @property
    def answering(self):
        return [node for node in self.nodes if node.server and not node.stalled]

    def start(self):
        for node in self.nodes:
            if node.server is None and self.clock.now() >= node.back_at:
                node.server, node.dead = Server(node.settings, clock=self.clock), False
                self.seams.watch(node)
                try:
                    node.server.start()
                except InputError:  # GitHub or the database is away, and its supervisor will try again
                    node.server.database.close()
                    node.server = None

    def deliver(self, event):
        """As a load balancer would. Says whether a server took it; GitHub does not try again."""
        if not self.answering:
            return False
        self.github.deliver_to(self.dice.choice(self.answering).server.webhook_url)
        self.seams.delivering = True
        self.github.webhooks.send(event)
        self.github.flush()
        self.seams.delivering = False
        status = self.github.webhooks.deliveries[-1].status
        assert status == 202 or (status == 503 and self.seams.database.away), f"a webhook was answered with {status}"
        return status == 202

    def work(self):
        """Lets each server do all that is due. Says whether all are up, and have nothing planned but a sweep."""
        self.start()
        idle = [self._work(node) for node in self.dice.sample(self.answering, len(self.answering))]
        return idle.count(True) == len(self.nodes)

    def stop(self):
        for node in self.nodes:
            if node.server:
                self._bury(node)

    def _work(self, node):
        server = node.server
        if server is None:
            return False
        try:
            with self.seams.running(node):
                assert not all(server.step() for _ in range(_MOST_STEPS)), "the server spins"
                server.settle(timeout=-1)  # raises any fault in the server's own code
        except (TimeoutError, DatabaseError):
            return False
        except Killed:
            self._bury(node)
            return False
        return True

    def _bury(self, node):
        """Frees its port and threads. It is dead, so it can give up no lease and reach no runner."""
        node.dead = True
        with self.seams.running(node), contextlib.suppress(Killed):
            node.server.stop()
        node.server.database.close()
        node.server, node.connections = None, []
