"""Plants a change in a case, by pointing its `model` at a generated file that wraps the real one."""

from pathlib import Path

from drperf.perf.calibrate.calibration import Plant
from drperf.perf.judge.sequential import DESIGN
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import RoundSpec

BASE = "base"  # the tree with no change. Each other tree is named after its plant.
SLOWDOWN = 0.05

_HEADER = """\
from _drperf_worker.loading import load
from _drperf_worker.subject import Call, Uncompiled

model = load({model!r}, "model")
"""
_SLOWER = 'load("@planted:slow_down", "model")(Call, Uncompiled, {share!r})\n'
_FAULTY = 'model = load("@planted:with_fault", "model")(model, load("@planted:{fault}", "model"), {paths!r})\n'
_FAULTS = {"wrong_output": "wrong", "pinned_size": "pinned"}


def slowdown_for(case: Case) -> float:
    """5%, or more for a case whose threshold is so wide that the judge does not promise to block 5%."""
    return round(max(SLOWDOWN, DESIGN * case.thresholds.latency), 6)


def with_plants(spec: RoundSpec, plant: Plant, folder: Path) -> RoundSpec:
    """The same round, in which each worker loads its tree's version of the case from a file in `folder`."""
    if plant == "nothing":
        return spec
    workers = (w.model_copy(update={"case": _planted(spec.case_of(w), w.tree, folder)}) for w in spec.workers)
    return spec.model_copy(update={"workers": tuple(workers)})


def _planted(case: Case, tree: str, folder: Path) -> Case:
    file = folder / f"{tree}_{case.key}.py"
    if not file.exists():
        file.write_text(_HEADER.format(model=case.model) + _change(case, tree), "utf-8")
    return case.changed(model=f"{file}:model")


def _change(case: Case, tree: str) -> str:
    if tree not in _FAULTS:
        # The base goes through the same wrapper, whose own microsecond would otherwise add to a short call's 5%.
        return _SLOWER.format(share=0 if tree == BASE else slowdown_for(case))
    target = case.compile.target if case.compile else None
    paths = [target or case.entry or ""]
    if not target and case.entry not in (None, "forward"):
        paths.append("")  # `forward` is compiled if the entry calls it
    return _FAULTY.format(fault=_FAULTS[tree], paths=paths)
