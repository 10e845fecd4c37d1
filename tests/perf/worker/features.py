"""What the torch that the workers run can do, which may be another than the tests' own."""

import functools
import subprocess
from pathlib import Path

from tests.perf.measure.trees import PYTHON


def has_specs():
    return "class ShapesSpec" in _source("fx/experimental/dynamic_spec.py")


def has_spec_decorator():
    return "def dynamic_spec" in _source("fx/experimental/dynamic_spec.py")


def exports_unbacked():
    return "ShapesSpec" in _source("export/__init__.py")


@functools.cache
def _source(file):
    """The text of one of torch's files, which is read since importing torch takes seconds."""
    find = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    path = Path(subprocess.check_output([PYTHON, "-c", find], text=True).strip()).parent / file
    return path.read_text() if path.exists() else ""
