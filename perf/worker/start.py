"""The worker's entry: `python start.py COMMANDS_FD REPLIES_FD`, run in the tree's folder."""

import gc
import importlib
import importlib.util
import sys
from pathlib import Path

# The tree may have a `perf` of its own, so this package goes by a name that nobody else uses.
PACKAGE = "_drperf_worker"


def main() -> None:
    gc.disable()  # collecting while torch is imported takes a second and frees nothing
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location(PACKAGE, here / "__init__.py", submodule_search_locations=[str(here)])
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    commands, replies = map(int, sys.argv[1:])
    del sys.argv[1:]
    importlib.import_module(f"{PACKAGE}.protocol").serve(commands, replies)


if __name__ == "__main__":
    main()
