"""The server's time, behind an interface so that scenarios need not wait."""

import time
from datetime import UTC, date, datetime

DAY = 86400


class Clock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def today(self) -> date:
        return datetime.fromtimestamp(self.now(), UTC).date()


def retry_delay(failures: int, first: float, longest: float) -> float:
    """Return an exponential backoff: `first`, doubled for each earlier failure, up to `longest`."""
    return min(first * 2.0 ** min(failures, 30), longest)
