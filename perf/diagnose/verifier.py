"""Tries fixes on a copy of the case: whether obstacles go, whether outputs stay, and whether the mode is proved."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from drperf.perf.diagnose.candidates import Candidate, insertions_by_file, variant_of
from drperf.perf.diagnose.inspector import Inspector, WorkerFailed, ask
from drperf.perf.diagnose.patches import lines_of, original_line
from drperf.perf.diagnose.replies import Found, Sighting, SizeBranch, Sizes, SourceFile
from drperf.perf.measure.worker_client import WorkerClient
from drperf.perf.model.case import Mode
from drperf.perf.model.diagnosis import Obstacle
from drperf.perf.model.evidence import Fault, Sample, SourceLine
from drperf.perf.model.reasons import Reason

_MAX_SIZES = 40

Located = TypeVar("Located", SizeBranch, Fault, Obstacle, Sighting, SourceLine)


class Look(NamedTuple):
    """The obstacles that are left with some fixes, and why the fixes are unsound, if they are."""

    sightings: tuple[Sighting, ...]
    objection: Reason | None = None


class Verifier:
    """Holds what the trials of one case share: its source files, its branches and the unedited model's outputs."""

    def __init__(self, inspector: Inspector, folder: Path) -> None:
        """The workers keep the unedited model's outputs in `folder`."""
        self.files: dict[str, SourceFile] = {}
        self._inspector, self._case, self._folder = inspector, inspector.case, str(folder)
        self._branches: list[SizeBranch] = []
        self._eager: dict[tuple[tuple[str, int], ...], str] = {}

    def look(
        self, mode: Mode, fixes: Sequence[Candidate], generates_code: bool, without: Sighting | None = None
    ) -> Look:
        """Survey the case with these fixes. If `without` is gone, compare the traced graphs with the unedited model."""
        with self._inspector.worker(mode, variant_of(fixes, self._case, self.files)) as worker:
            found = ask(worker, "survey", generates_code=generates_code)
            sightings = self._learn(found, fixes)
            is_gone = without is not None and all(each.key != without.key for each in sightings)
            is_sound = not (is_gone and fixes[-1].insertions)
            return Look(sightings, None if is_sound else self._compare(worker, "check_traced", fixes))

    def prove(self, mode: Mode, fixes: Sequence[Candidate], compares: bool = True) -> tuple[Sample, Reason | None]:
        """Run the whole proof with the real backend. Return its sample, and why it does not verify the fixes."""
        with self._inspector.worker(mode, variant_of(fixes, self._case, self.files)) as worker:
            worker.prepare()
            sample = self._in_original_lines(worker.sample(()), fixes)
            if fault := fault_of(sample):
                return sample, Reason("doubt_proof", mode=mode, message=fault.worded)
            if sample.accurate is None:
                return sample, Reason("doubt_unchecked")
            if not (compares and any(fix.insertions for fix in fixes)):
                return sample, None
            try:
                return sample, self._compare(worker, "check_compiled", fixes)
            except WorkerFailed as failed:
                return sample, Reason("doubt_proof", mode=mode, message=failed.fault.worded)

    def sizes_checked(self, fixes: Sequence[Candidate]) -> list[Sizes]:
        sizes = self._sizes(fixes) if any(fix.insertions for fix in fixes) else []
        return sorted((each for each in sizes if self._eager.get(_key(each)) == "ran"), key=_key)

    def _compare(self, worker: WorkerClient, step: str, fixes: Sequence[Candidate]) -> Reason | None:
        if self._case.accuracy.skip:
            return Reason("doubt_unchecked")
        sizes = self._sizes(fixes)
        self._run_unedited(sizes)
        for branch in self._touched(fixes):
            for side in (self._allowed(branch.near, fixes), self._allowed(branch.far, fixes)):
                if side and all(self._eager.get(_key(each), "unknown") == "unknown" for each in side):
                    return Reason("doubt_unreachable", sizes=_label(side[0]))
        if mismatch := ask(worker, step, sizes=sizes, folder=self._folder).mismatch:
            reason = Reason("doubt_differs", sizes=_label(mismatch.sizes), how=mismatch.text)
            return reason.then(f"with_other_{mismatch.stress}") if mismatch.stress else reason
        return None

    def _run_unedited(self, sizes: Sequence[Sizes]) -> None:
        if new := [each for each in sizes if _key(each) not in self._eager]:
            self._inspector.say("running the unedited model on both sides of each branch")
            with self._inspector.worker("eager") as worker:
                results = ask(worker, "save_reference", sizes=new, folder=self._folder).results
            self._eager.update(zip(map(_key, new), results, strict=False))

    def _sizes(self, fixes: Sequence[Candidate]) -> list[Sizes]:
        """Both sides of each touched branch, then of the others, since an edit may drop a side with them in it."""
        touched = self._touched(fixes)
        # A side's first size is its edge, so those come before any side's further ones.
        sides = [side for branch in (*touched, *self._branches) for side in (branch.far, branch.near)]
        listed = [each for side in sides[: 2 * len(touched)] for each in side[:1]]
        listed += self._beside_the_smallest(touched)
        listed += [each for rank in range(12) for side in sides for each in side[rank : rank + 1]]
        listed += self._corners(touched)
        own = {name: self._case.sizes[name] for name in self._case.dynamic}
        return list({_key(each): each for each in self._allowed([own, *listed], fixes)}.values())[:_MAX_SIZES]

    def _beside_the_smallest(self, touched: Sequence[SizeBranch]) -> list[Sizes]:
        """Each side's edge with one other size at its least, where squeezing and broadcasting act differently."""
        least = {name: max(each.min or 1, each.multiple_of) for name, each in self._case.dynamic.items()}
        edges = [side[0] for branch in touched for side in (branch.far, branch.near) if side]
        return [edge | {name: value} for edge in edges for name, value in least.items() if len(least) > 1]

    def _corners(self, touched: Sequence[SizeBranch]) -> list[Sizes]:
        """Sizes that are on the far side of two branches at once."""
        own = {name: self._case.sizes[name] for name in self._case.dynamic}
        moves = [
            {name: v for name, v in branch.far[0].items() if v != own.get(name)} for branch in touched if branch.far
        ]
        return [own | one | other for one in moves for other in moves if not one.keys() & other.keys()]

    def _allowed(self, sizes: Iterable[Sizes], fixes: Sequence[Candidate]) -> list[Sizes]:
        limits = self._case.dynamic | variant_of(fixes, self._case, self.files).dynamic
        return [
            each
            for each in sizes
            if each.keys() == limits.keys() and all(limits[name].allows(value) for name, value in each.items())
        ]

    def _touched(self, fixes: Sequence[Candidate]) -> list[SizeBranch]:
        lines = {
            (file, self.files[file].text.count("\n", 0, each.offset) + 1)
            for file, own in insertions_by_file(fixes).items()
            for each in own
        }
        # A statement of several lines may be reported at any of them.
        return [
            b for b in self._branches if any(file == b.file and abs(line - (b.line or 0)) <= 8 for file, line in lines)
        ]

    def _learn(self, found: Found, fixes: Sequence[Candidate]) -> tuple[Sighting, ...]:
        """Keep the survey's files and branches. Return its sightings, with the lines of the unedited files."""
        self.files = found.files | self.files
        sightings = []
        for each in found.sightings:
            callers = tuple(self._moved(caller, fixes) for caller in each.obstacle.callers)
            obstacle = self._moved(each.obstacle, fixes).model_copy(update={"callers": callers})
            sightings.append(self._moved(each, fixes).model_copy(update={"obstacle": obstacle}))
        for branch in (*sightings, *(self._moved(each, fixes) for each in found.branches)):
            plain = SizeBranch(file=branch.file, line=branch.line, near=branch.near, far=branch.far)
            if (plain.near or plain.far) and plain not in self._branches:
                self._branches.append(plain)
        return tuple(sightings)

    def _in_original_lines(self, sample: Sample, fixes: Sequence[Candidate]) -> Sample:
        return sample.model_copy(
            update={name: self._moved(each, fixes) for name, each in sample if isinstance(each, Fault)}
        )

    def _moved(self, value: Located, fixes: Sequence[Candidate]) -> Located:
        """The value with its `line` and `source` as they are in the unedited file."""
        insertions = insertions_by_file(fixes).get(value.file or "")
        if not (insertions and value.file and value.line):
            return value
        text = self.files[value.file].text
        line = original_line(text, insertions, value.line)
        source = {"source": "".join(lines_of(text)[line - 1 : line]).strip()[:300]} if hasattr(value, "source") else {}
        return value.model_copy(update={"line": line, **source})


def fault_of(sample: Sample) -> Fault | None:
    """Why a cell is not verified, or None if it is."""
    return sample.fault or sample.shapes_fault or sample.accuracy_fault


def _key(sizes: Sizes) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(sizes.items()))


def _label(sizes: Sizes) -> str:
    return ", ".join(f"{name}={value}" for name, value in sizes.items())
