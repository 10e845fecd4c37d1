"""The server's time, behind an interface so that scenarios need not wait."""

import time
from datetime import UTC, date, datetime


class Clock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def today(self) -> date:
        return datetime.fromtimestamp(self.now(), UTC).date()
