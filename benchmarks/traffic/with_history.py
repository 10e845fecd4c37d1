"""python with_history.py FILE ARGUMENTS: runs `drperf`, and gives `compare` trunk's history, as the bot has it."""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

from pydantic import TypeAdapter

from drperf.bot.cli import main
from drperf.perf.model.comparison import Comparison, History

HISTORIES = TypeAdapter(dict[str, History])

if __name__ == "__main__":
    history = HISTORIES.validate_json(Path(sys.argv.pop(1)).read_bytes())
    with patch("drperf.bot.cli.compare.Comparison", partial(Comparison, history=history)):
        main()
