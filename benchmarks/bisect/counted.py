"""python counted.py LOG ARGUMENTS: runs `drperf`, and lists in LOG each tree that a round compiles or records."""

import sys
from pathlib import Path
from unittest.mock import patch

from drperf.bot.cli import main
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.evidence import Round, RoundSpec

if __name__ == "__main__":
    log, take = Path(sys.argv.pop(1)), RoundRunner.take

    def counted(runner: RoundRunner, spec: RoundSpec) -> Round:
        with log.open("a") as file:
            file.writelines(f"{'records' if each.records else 'compiles'} {each.tree}\n" for each in spec.workers)
        return take(runner, spec)

    with patch.object(RoundRunner, "take", counted):
        main()
