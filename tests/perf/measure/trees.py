"""Small trees with one case each, and rounds over them."""

import os
import sys
from textwrap import dedent

from drperf.perf.environments.site import Site
from drperf.perf.measure.device import kind_of, slots_of
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import RoundSpec, WorkerSpec

# Another interpreter runs these tests on another torch or Python.
PYTHON = os.environ.get("DRPERF_TEST_PYTHON") or sys.executable
PRELUDE = """\
import torch

def inputs(batch):
    return (torch.randn(batch, 4),)

"""


def write_tree(folder, source, file="case.py"):
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(PRELUDE + dedent(source))


def make_case(file="case.py", **fields):
    defaults = {"sizes": {"batch": 6}, "dynamic": {"batch": {}}, "backend": "eager"}
    return Case(**{"name": "case", "model": f"{file}:model", "inputs": f"{file}:inputs", **defaults, **fields})


def runner_in(root, device="cpu", python=None, slots=None, **options):
    def site(tree, _environment):
        return Site.in_place(python or PYTHON, root / tree)

    kind = kind_of(device, python) if isinstance(device, str) else device
    return RoundRunner(site, "test", kind, slots or slots_of(kind, python), **options)


def measure(root, source, *modes, file="case.py", device="cpu", **fields):
    """One sample for each mode."""
    write_tree(root / "tree", source, file)
    with runner_in(root, device) as runner:
        specs = tuple(WorkerSpec(tree="tree", mode=mode) for mode in modes)
        return runner.take(RoundSpec(case=make_case(file, **fields), workers=specs)).samples


def measure_trees(root, sources, mode, spec=None, **fields):
    """One round over a tree for each source, with `spec` as each spec's further fields. The samples by tree."""
    for tree, source in sources.items():
        write_tree(root / tree, source)
    with runner_in(root) as runner:
        specs = tuple(WorkerSpec(tree=tree, mode=mode, **(spec or {})) for tree in sources)
        return {each.tree: each for each in runner.take(RoundSpec(case=make_case(**fields), workers=specs)).samples}


def assert_proved(sample):
    assert (sample.status, sample.fault) == ("ok", None), sample.fault
    assert (sample.shapes, sample.shapes_fault) == ("verified", None), sample.shapes_fault
    assert (sample.accurate, sample.accuracy_fault) == (True, None), sample.accuracy_fault
    assert sample.turns_ms
