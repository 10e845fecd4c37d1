"""Keeps PYTHONPATH or an editable install from making every tree import the user's working tree."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

from drperf.perf.environments.interpreters import ask_python
from drperf.perf.environments.site import Site
from drperf.perf.processes.sandbox import NO_GRANTS, Grants

# setuptools lists an editable install's packages in a finder; other tools put their folder on the path.
_PROBE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, os
finders = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
packages = [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()]
print(json.dumps([os.path.realpath(each) for each in (*sys.path, *map(os.path.dirname, packages))]))
"""


def imported_folders(program: str, checkout: Path, grants: Grants = NO_GRANTS) -> list[Path]:
    """The folders of the checkout, relative to it, that PYTHONPATH or an editable install makes importable."""
    try:
        folders = map(Path, json.loads(ask_python(program, _PROBE, checkout, 60, grants)))
    except (OSError, subprocess.TimeoutExpired, ValueError):
        return []  # a worker will say what is wrong with this Python
    return [folder.relative_to(checkout) for folder in folders if folder.is_relative_to(checkout)]


def with_own_copies(site: Site, checkout: Path, folders: list[Path]) -> Site:
    """Puts the tree's copies of those folders on the import path. Workers then reject imports from the checkout."""
    return replace(with_copies_first(site, folders), variables={**site.variables, "DRPERF_CHECKOUT": str(checkout)})


def with_copies_first(site: Site, folders: list[Path]) -> Site:
    """Adds the site's copies of those folders to its import path."""
    copies = (site.folder / folder for folder in folders if (site.folder / folder).is_dir())
    return replace(site, import_path=tuple(dict.fromkeys((*site.import_path, *copies))))
