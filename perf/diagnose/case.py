"""Diagnoses one case on one tree."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from drperf.perf.diagnose import causes
from drperf.perf.diagnose.candidates import Candidate, config_of, edited_files, variant_of
from drperf.perf.diagnose.fixes import MARKED_MODES, FixSearch
from drperf.perf.diagnose.inspector import UNCHANGED, Inspector, OutOfTime, WorkerFailed
from drperf.perf.diagnose.patches import patches_of
from drperf.perf.diagnose.replies import Sighting
from drperf.perf.diagnose.verifier import Verifier, fault_of
from drperf.perf.environments.site import Unusable
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.diagnosis import Diagnosis, FixCost, Obstacle, Remedy
from drperf.perf.model.evidence import Sample

_EXPORTERS = ("aot_inductor", "onnxruntime")


@dataclass(frozen=True)
class DiagnosisOrder:
    """What to find out. With a `base`, it is about a change, and obstacles that the base has too are left out."""

    case: Case
    tree: str
    base: str | None = None
    obstacles_in: tuple[Mode, ...] = ()
    explains_gap: bool = False
    slower_compile_in: Mode | None = None
    flips: int = 12
    """How often code may be generated again with decisions flipped."""
    samples: Mapping[Mode, Sample] = field(default_factory=dict)
    base_samples: Mapping[Mode, Sample] = field(default_factory=dict)


class Interrupted(KeyboardInterrupt):
    """Carries what had been found out when Ctrl-C came."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis


def can_survey(case: Case) -> bool:
    return bool(case.compile) and not case.command and case.backend not in _EXPORTERS


def diagnose(
    order: DiagnosisOrder,
    inspector_of: Callable[[str], Inspector],
    on_listed: Callable[[Sequence[Obstacle]], None] = lambda _: None,
) -> Diagnosis:
    """Diagnose a case. `on_listed` gets the obstacles before any fix is tried. At the deadline, all so far is kept."""
    inspector = inspector_of(order.tree)
    found: dict[str, Any] = {}
    try:
        if order.obstacles_in:
            with inspector.runner.folder_for(order.case, order.tree) as folder:
                _Obstacles(order, inspector, Verifier(inspector, folder), found).find(inspector_of, on_listed)
        if order.explains_gap:
            found["decisions"], found["harmless_decisions"] = causes.gap_decisions(inspector, order.flips)
        if order.slower_compile_in and order.base:
            found["functions"] = causes.grown_functions(inspector_of(order.base), inspector, order.slower_compile_in)
    except KeyboardInterrupt:
        raise Interrupted(_diagnosis(order, inspector, found | {"is_cut_short": True})) from None
    except OutOfTime:
        found["is_cut_short"] = True
    except (WorkerFailed, Unusable) as failed:
        found["fault"] = failed.fault
    return _diagnosis(order, inspector, found)


def _diagnosis(order: DiagnosisOrder, inspector: Inspector, found: dict[str, Any]) -> Diagnosis:
    about = {"case": order.case.key, "name": order.case.name, "tree": order.tree, "base_tree": order.base}
    return Diagnosis(**about, runner=inspector.runner.name, **found)


class _Obstacles:
    """Lists and fixes the obstacles of each mode, unbacked first. It adds to `found` as it goes."""

    def __init__(self, order: DiagnosisOrder, inspector: Inspector, verifier: Verifier, found: dict[str, Any]) -> None:
        self._order, self._inspector, self._verifier, self._found = order, inspector, verifier, found
        self._old: set[tuple[object, ...]] = set()
        self._listed: list[Obstacle] = []

    def find(self, inspector_of: Callable[[str], Inspector], on_listed: Callable[[Sequence[Obstacle]], None]) -> None:
        order = self._order
        fixes: list[Candidate] = []
        fixed_mode = None
        for mode in order.obstacles_in:
            self._inspector.say(f"listing the obstacles in {mode} mode")
            sightings = self._verifier.look(mode, fixes, generates_code=True).sightings
            if order.base and sightings and _has_obstacles(order.base_samples.get(mode)):
                base = inspector_of(order.base)
                with base.runner.folder_for(order.case, order.base) as folder:
                    old = Verifier(base, folder).look(mode, (), generates_code=True).sightings
                self._old |= {each.obstacle.identity for each in old}
            if "unbacked" not in order.obstacles_in and any(each.is_branch for each in sightings):
                # Only an unbacked trace can go behind a branch. The verifier learns from it which sizes to compare.
                with suppress(WorkerFailed):
                    self._verifier.look("unbacked", (), generates_code=False)
            self._found["is_surveyed"] = True
            on_listed(self._news([each.obstacle for each in sightings]))
            new = self._search(mode, sightings, fixes)
            # Sizes that only backed mode must give up are not taken from unbacked mode.
            if new and not (fixed_mode and any(each.bound for each in new[len(fixes) :])):
                fixes, fixed_mode = new, fixed_mode or mode
                self._found["remedy"] = self._remedy(fixed_mode, fixes)
        if order.base is None and (error := next((each for each in self._listed if self._lacks_cause(each)), None)):
            self._find_cause(error)
        if fixed_mode and "latency" in order.case.metrics:
            self._found["remedy"] = self._found["remedy"].model_copy(update={"costs": self._costs(fixed_mode, fixes)})

    def _search(self, mode: Mode, sightings: Sequence[Sighting], earlier: list[Candidate]) -> list[Candidate]:
        """Add the mode's obstacles to those found, and return all the fixes if this mode adds verified ones."""
        if sightings and not self._news([each.obstacle for each in sightings]):
            return []
        # A mode that the earlier fixes verify must stay verified too.
        proved = {each.mode for each in self._listed if each.fix and each.fix.verified}
        samples = {**self._order.samples, **{each: Sample(tree="", mode=each) for each in proved}}
        # A change that backed mode fails too stays blocked while its branch leaves a guard.
        may_guard = not (self._order.base and {"backed", "size_oblivious"} & {*self._order.obstacles_in})
        search = FixSearch(self._inspector, self._verifier, mode, samples, may_guard)
        try:
            search.run(sightings, earlier)
        finally:
            self._listed += self._news(search.obstacles())
            self._found["obstacles"] = self._listed
        return search.verified_fixes if len(search.verified_fixes) > len(earlier) else []

    def _news(self, obstacles: Sequence[Obstacle]) -> list[Obstacle]:
        """Those that the base lacks. A line that unbacked mode has listed is not listed again for backed mode."""
        lines = {each.place for each in self._listed}
        return [each for each in obstacles if each.identity not in self._old and each.place not in lines]

    def _remedy(self, mode: Mode, fixes: Sequence[Candidate]) -> Remedy:
        return Remedy(
            mode=mode,
            patches=patches_of(files := edited_files(fixes, self._verifier.files)),
            files=files,
            in_training=self._order.case.phase == "training",
            config=config_of(fixes, self._order.case),
            sizes_checked=tuple(self._verifier.sizes_checked(fixes)),
        )

    def _costs(self, mode: Mode, fixes: Sequence[Candidate]) -> tuple[FixCost, ...]:
        """Time the fixed case against the case as it is, in each dynamic mode that runs today."""
        order = self._order
        failing = {each for each, sample in order.samples.items() if sample.status != "ok"}
        dynamic = (each for each in order.case.running_modes if each in MARKED_MODES)
        against: list[Mode] = [each for each in dynamic if each not in failing]
        against = against or ["eager"]
        fixed = variant_of(fixes, order.case, self._verifier.files)
        self._inspector.say("timing the fix")
        ratios = self._inspector.ratios([(mode, fixed), *((each, UNCHANGED) for each in against)])
        return tuple(
            FixCost(
                against=each,
                change=_inverse(ratio.change),
                interval=(_inverse(ratio.interval[1]), _inverse(ratio.interval[0])),
            )
            for each, ratio in zip(against, ratios, strict=True)
            if ratio
        )

    def _lacks_cause(self, obstacle: Obstacle) -> bool:
        backed = self._order.samples.get("backed")
        is_of_unbacked = obstacle.mode == "unbacked" and not (backed and backed.status != "ok")
        return obstacle.kind == "error" and is_of_unbacked and self._order.case.backend == "inductor"

    def _find_cause(self, error: Obstacle) -> None:
        if cause := causes.cause_of_failure(self._inspector, self._order.flips):
            update = cause.model_dump(include={"expression", "file", "line", "source"})
            update |= {"asked_at": cause.asked_at, "callers": cause.callers}
            self._listed[self._listed.index(error)] = error.model_copy(update=update)


def _has_obstacles(sample: Sample | None) -> bool:
    return sample is None or bool(fault_of(sample) or sample.graph_breaks or sample.limits)


def _inverse(change: float) -> float:
    return 1 / (1 + change) - 1
