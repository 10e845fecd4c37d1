"""Small cases in temporary folders, and the product's own workers over them."""

import math
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from drperf.perf.diagnose.case import DiagnosisOrder, diagnose
from drperf.perf.diagnose.inspector import Inspector
from drperf.perf.environments.site import Site
from drperf.perf.measure.device import slots_of
from drperf.perf.measure.device_kind import CPU
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.case import Case
from drperf.perf.model.diagnosis import Diagnosis

PRELUDE = """\
import logging, math, warnings
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.symbolic_shapes import guard_or_false, guard_or_true
log = logging.getLogger(__name__)
def model(): return Net()
"""


@dataclass(frozen=True)
class Planted:
    """A model's source. A line that ends in `# planted` is one that should be found."""

    name: str
    source: str
    sizes: dict[str, int] = field(default_factory=lambda: {"batch": 8})
    keys: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return PRELUDE + textwrap.dedent(self.source)

    @property
    def lines(self) -> set[int]:
        return {number for number, line in enumerate(self.text.splitlines(), 1) if line.endswith("# planted")}

    @property
    def case(self) -> Case:
        keys = {"dynamic": {name: {} for name in self.sizes}, "dtype": None, **self.keys}
        return Case(name=self.name, model="net.py:model", inputs="net.py:inputs", sizes=self.sizes, **keys)


class Lab:
    """Each tree is a folder of its name under `root`."""

    def __init__(self, root: Path, runner: RoundRunner) -> None:
        self.root, self.runner = root, runner

    def write(self, tree: str, text: str) -> str:
        (self.root / tree).mkdir(exist_ok=True)
        (self.root / tree / "net.py").write_text(text)
        return tree

    def inspector(self, case: Case, tree: str) -> Inspector:
        return Inspector(self.runner, case, tree, math.inf, lambda _: None)

    def diagnose(self, case: Case, tree: str, **order: Any) -> Diagnosis:
        return diagnose(DiagnosisOrder(case, tree, **order), partial(self.inspector, case))


@contextmanager
def lab(python: str = sys.executable) -> Iterator[Lab]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        with RoundRunner(
            lambda tree, _: Site.in_place(python, root / tree), "lab", CPU, slots_of(CPU, python)
        ) as runner:
            yield Lab(root, runner)
