"""The entry point of a worker or a fork server: `python start.py protocol|fork_server IMPORT_PATH FD...`."""

import gc
import importlib
import importlib.util
import json
import sys
from pathlib import Path

# The measured Python need not have drperf installed, so this package is loaded by its path, under a name of its own.
PACKAGE = "_drperf_worker"


def main() -> None:
    gc.disable()  # collecting while torch is imported takes a second and frees nothing
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location(PACKAGE, here / "__init__.py", submodule_search_locations=[str(here)])
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    role, import_path, *descriptors = sys.argv[1:]
    del sys.argv[1:]
    importlib.import_module(f"{PACKAGE}.{role}").serve(json.loads(import_path), *map(int, descriptors))


if __name__ == "__main__":
    main()
