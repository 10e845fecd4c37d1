"""Searches for fixes: tries each obstacle's candidates, looks again, and proves what is left at the end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from drperf.perf.diagnose.candidates import Candidate, candidates_for
from drperf.perf.diagnose.inspector import Inspector, WorkerFailed
from drperf.perf.diagnose.replies import Sighting
from drperf.perf.diagnose.verifier import Look, Verifier, fault_of
from drperf.perf.model.case import Mode
from drperf.perf.model.diagnosis import Obstacle, ObstacleKind
from drperf.perf.model.evidence import Fault, Sample
from drperf.perf.model.reasons import Reason

Key = tuple[object, ...]

# While one of these is left, the proof cannot pass. A graph break or a far guard may leave it whole.
_FATAL: tuple[ObstacleKind, ...] = ("data_dependent", "specialized", "error")
_KINDS: dict[str, ObstacleKind] = {
    "data_dependent": "data_dependent",
    "specialized": "specialized",
    "recompile": "guard",
    "graph_break": "graph_break",
}
_MAX_ATTEMPTS = 3
# The modes that can have obstacles, in the order in which they are surveyed.
MARKED_MODES: tuple[Mode, ...] = ("unbacked", "backed", "size_oblivious")
_MAX_LOOKS = 40


class _TooManyLooks(Exception):
    pass


@dataclass
class _SearchAttempt:
    """One run of the search, in which some candidates are banned."""

    fixes: list[Candidate]
    left: list[Sighting]
    seen: dict[Key, Sighting] = field(default_factory=dict)
    fixed_by: dict[Key, Candidate] = field(default_factory=dict)
    exposed_by: dict[Key, Candidate] = field(default_factory=dict)
    refusals: dict[Key, Reason | None] = field(default_factory=dict)
    doubt: Reason | None = field(default_factory=lambda: Reason("doubt_out_of_time"))
    culprit: Candidate | None = None  # without it, another attempt may do better


class FixSearch:
    """The search in one mode. `samples` are of the case as it is, by mode, where it has been run."""

    def __init__(
        self, inspector: Inspector, verifier: Verifier, mode: Mode, samples: Mapping[Mode, Sample], may_guard: bool
    ) -> None:
        """Without `may_guard`, an edit must leave backed mode no guard either."""
        self._may_guard = may_guard
        self._inspector, self._verifier, self._mode, self._samples = inspector, verifier, mode, dict(samples)
        self._looks: dict[object, Look] = {}
        self._attempts: list[_SearchAttempt] = []

    @property
    def verified_fixes(self) -> list[Candidate]:
        return self._best.fixes if self._best.doubt is None else []

    def run(self, sightings: Sequence[Sighting], earlier: Sequence[Candidate] = ()) -> None:
        """Search from these obstacles, which are what is left with the `earlier` fixes of another mode."""
        banned: set[object] = set()
        while len(self._attempts) < _MAX_ATTEMPTS:
            attempt = _SearchAttempt(list(earlier), list(sightings), {each.key: each for each in sightings})
            self._attempts.append(attempt)
            try:
                self._search(attempt, banned, len(earlier))
            except _TooManyLooks:
                attempt.doubt, attempt.culprit = Reason("doubt_too_many", count=_MAX_LOOKS), None
            if attempt.doubt is None or attempt.culprit is None:
                return
            banned.add(attempt.culprit.key)

    def obstacles(self) -> list[Obstacle]:
        """Every obstacle that was met, in order, each with its fix or the reason why it has none."""
        best, case, found = self._best, self._inspector.case, []
        for key, sighting in best.seen.items():
            update: dict[str, object] = {"case": case.name, "mode": self._mode}
            if fix := best.fixed_by.get(key):
                refusal = best.refusals.get(key)
                rejected = str(refusal) if refusal and refusal.code == "no_fix_unsound" and fix.bound else None
                update["fix"] = fix.as_fix(case, self._verifier.files, best.doubt).model_copy(
                    update={"rejected": rejected}
                )
            else:
                update["no_fix"] = str(_no_fix(sighting, best))
            found.append(sighting.obstacle.model_copy(update=update))
        return found

    @property
    def _best(self) -> _SearchAttempt:
        return next((each for each in self._attempts if each.doubt is None and each.fixes), self._attempts[0])

    def _search(self, attempt: _SearchAttempt, banned: set[object], inherited: int) -> None:
        while True:
            while sighting := next((each for each in attempt.left if each.key not in attempt.refusals), None):
                self._try_candidates(attempt, sighting, banned)
            if fatal := next((each for each in attempt.left if each.obstacle.kind in _FATAL), None):
                attempt.doubt = Reason("doubt_blocked", place=fatal.obstacle.place or fatal.obstacle.message)
                attempt.culprit = attempt.exposed_by.get(fatal.key)
                return
            self._drop_needless_edits(attempt, inherited)
            own = attempt.fixes[inherited:]
            sample, doubt = self._prove(attempt.fixes)
            fault = fault_of(sample)
            if doubt and fault and own and self._finds_more(attempt):
                continue
            if doubt and fault and not attempt.left and fault.cause not in ("infrastructure", "skip"):
                doubt = self._try_settings(attempt, _sighting_of(fault), doubt)
            attempt.doubt = doubt
            edits = [] if attempt.left else [each for each in reversed(own) if each.insertions]
            attempt.culprit = next(
                filter(None, (*(attempt.exposed_by.get(each.key) for each in attempt.left), *edits)), None
            )
            return

    def _try_candidates(self, attempt: _SearchAttempt, sighting: Sighting, banned: set[object]) -> None:
        """Accept the first candidate with which the obstacle goes and the outputs stay."""
        refusal = None
        used = banned | {each.key for each in attempt.fixes}
        for candidate in candidates_for(
            sighting, self._verifier.files, self._inspector.case, self._mode, self._may_guard
        ):
            if candidate.key in used:
                continue
            look = Look((), candidate.objection)
            if not candidate.objection:
                look = self._look([*attempt.fixes, candidate], any(each.in_backend for each in attempt.left), sighting)
            is_broken = any(each.obstacle.kind == "error" and each.key not in attempt.seen for each in look.sightings)
            objection = look.objection or (_moved_value_branch(attempt.left, look) if candidate.drops_a_side else None)
            if not (objection or is_broken or any(each.key == sighting.key for each in look.sightings)):
                self._accept(attempt, candidate, look.sightings)
                return
            if objection and not refusal:
                refusal = Reason("no_fix_unsound", fix=candidate.summary, why=objection)
            attempt.refusals[sighting.key] = refusal or Reason("no_fix_helps")
        attempt.refusals.setdefault(sighting.key, None)

    def _drop_needless_edits(self, attempt: _SearchAttempt, inherited: int) -> None:
        """Take back the edits whose other side a later bound has ruled out."""
        replaced: dict[Candidate, Candidate] = {}
        for edit in (each for each in attempt.fixes[inherited:] if each.insertions and not each.bound):
            own = [attempt.seen[key] for key, fix in attempt.fixed_by.items() if fix is edit]
            far = [sizes for each in own if not each.obstacle.only_at for sizes in each.far]
            bounds = (fix for fix in attempt.fixes if fix.bound and far and not any(map(fix.bound.allows, far)))
            if bound := next(bounds, None):
                replaced[edit] = bound
        kept = [each for each in attempt.fixes if each not in replaced]
        if replaced and {each.key for each in self._look(kept, False, None).sightings} <= {e.key for e in attempt.left}:
            attempt.fixes = kept
            attempt.fixed_by = {key: replaced.get(fix, fix) for key, fix in attempt.fixed_by.items()}

    def _accept(self, attempt: _SearchAttempt, candidate: Candidate, left: Sequence[Sighting]) -> None:
        attempt.fixes.append(candidate)
        gone = {each.key for each in attempt.left} - {each.key for each in left}
        attempt.fixed_by.update(dict.fromkeys(gone, candidate))
        self._meet(attempt, left)

    def _meet(self, attempt: _SearchAttempt, left: Sequence[Sighting]) -> None:
        attempt.left = list(left)
        for each in left:
            attempt.fixed_by.pop(each.key, None)
            if each.key not in attempt.seen:
                attempt.seen[each.key], attempt.exposed_by[each.key] = each, attempt.fixes[-1]

    def _finds_more(self, attempt: _SearchAttempt) -> bool:
        """Whether the backend meets an obstacle that Dynamo alone did not."""
        known = len(attempt.seen)
        self._meet(attempt, self._look(attempt.fixes, True, None).sightings or attempt.left)
        return len(attempt.seen) > known

    def _try_settings(self, attempt: _SearchAttempt, sighting: Sighting, doubt: Reason) -> Reason | None:
        """Handle a failure that only the real compile or a real call shows. Return the doubt that is left."""
        attempt.seen.setdefault(sighting.key, sighting)
        attempt.refusals[sighting.key] = None
        for candidate in candidates_for(sighting, {}, self._inspector.case, self._mode):
            attempt.refusals[sighting.key] = Reason("no_fix_helps")
            if self._prove([*attempt.fixes, candidate])[1] is None:
                attempt.fixes.append(candidate)
                attempt.fixed_by[sighting.key] = candidate
                return None
        return doubt

    def _look(self, fixes: Sequence[Candidate], generates_code: bool, without: Sighting | None) -> Look:
        key = frozenset(each.key for each in fixes), generates_code, without and without.key
        if key not in self._looks:
            if len(self._looks) >= _MAX_LOOKS:
                raise _TooManyLooks
            self._inspector.say(f"trying to {fixes[-1].summary}")
            try:
                self._looks[key] = self._verifier.look(self._mode, fixes, generates_code, without)
            except WorkerFailed as failed:
                self._looks[key] = Look((), Reason("doubt_proof", mode=self._mode, message=failed.fault.worded))
        return self._looks[key]

    def _prove(self, fixes: Sequence[Candidate]) -> tuple[Sample, Reason | None]:
        """Prove this mode, and check that no other mode which is verified today is lost."""
        if not fixes and (known := self._samples.get(self._mode)):
            fault = fault_of(known)
            return known, Reason("doubt_proof", mode=self._mode, message=fault.worded) if fault else None
        self._inspector.say(f"proving {self._mode} mode" + " with the fixes" * bool(fixes))
        sample, doubt = self._verifier.prove(self._mode, fixes)
        for mode, known in self._samples.items():
            if not doubt and fixes and mode != self._mode and mode in MARKED_MODES and not fault_of(known):
                self._inspector.say(f"proving {mode} mode with the fixes")
                doubt = self._verifier.prove(mode, fixes, compares=mode != "backed")[1]
        return sample, doubt


def _moved_value_branch(before: Sequence[Sighting], look: Look) -> Reason | None:
    """Object if a branch on a tensor's values was on one side, and is now on both or none. No input may trigger it."""
    old, new = ({each.key: each for each in side if each.tests_values} for side in (before, look.sightings))
    for key, each in old.items():
        if key not in new or bool(new[key].obstacle.only_at) != bool(each.obstacle.only_at):
            return Reason("doubt_value_branch", place=each.obstacle.place)
    return None


def _sighting_of(fault: Fault) -> Sighting:
    obstacle = Obstacle(
        kind=_KINDS.get(fault.cause, "error"),
        expression=fault.condition or fault.expression,
        message=fault.worded,
        file=fault.file,
        line=fault.line,
        source=fault.source,
    )
    return Sighting(obstacle=obstacle, log=fault.log or "")


def _no_fix(sighting: Sighting, attempt: _SearchAttempt) -> Reason:
    if sighting.key not in attempt.refusals:
        return attempt.doubt or Reason("doubt_out_of_time")
    kind = sighting.obstacle.kind
    return attempt.refusals[sighting.key] or Reason("no_fix_value" if sighting.tests_values else f"no_fix_{kind}")
