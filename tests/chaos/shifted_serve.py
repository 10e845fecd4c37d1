"""`drperf`, with a clock that is ahead by the seconds in the file named first, so that no test waits out a lease."""

import sys
import time
from pathlib import Path

from drperf.bot.cli import main
from drperf.bot.clock import Clock

if __name__ == "__main__":
    shift = Path(sys.argv.pop(1))
    Clock.now = lambda _: time.time() + float(shift.read_text())
    main()
