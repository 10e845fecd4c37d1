"""A server in a process of its own, on a clock that skips idle time.

Each line on stdin is the clock's lead over real time. The server does all that is due, and prints when more will be.
"""

import json
import sys
import time
from pathlib import Path

from drperf.bot.clock import Clock
from drperf.bot.server import Server
from drperf.bot.settings import ServerSettings
from drperf.bot.store import Repositories


class SkippingClock(Clock):
    """It runs while anything computes, so that the server's own work counts."""

    lead = 0.0

    def now(self) -> float:
        return time.time() + self.lead


def main() -> None:
    given, clock = json.loads(input()), SkippingClock()
    with Server(ServerSettings(**given | {"data": Path(given["data"]), "threads": 0}), clock=clock) as server:
        print(server.url, flush=True)
        for line in sys.stdin:
            clock.lead = float(line)
            while server.step():
                pass
            print(Repositories(server.database).next_due(clock.now(), periodic=()), flush=True)


if __name__ == "__main__":
    main()
