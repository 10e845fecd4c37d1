"""The fixes to try for an obstacle, best first: what keeps every size comes before a bound."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from drperf.perf.diagnose.edits import Edit, Source
from drperf.perf.diagnose.patches import Insertion, edited, patches_of
from drperf.perf.diagnose.replies import Bound, Sighting, SourceFile
from drperf.perf.model.case import Case, Dimension, Mode
from drperf.perf.model.diagnosis import EditedFile, Fix
from drperf.perf.model.evidence import Variant
from drperf.perf.model.reasons import Reason

# torch's own hint under a graph break names the setting that traces through it.
_HINTED_SETTING = re.compile(r"torch\._dynamo\.config\.(capture_\w+|allow_rnn) ?= ?True")
_SETTINGS_BY_LOG = {
    r"stride": ("inductor.layout_optimization", False),
    r"/fx_passes/|/pattern_matcher\.py": ("inductor.pattern_matcher", False),
}


@dataclass(frozen=True, eq=False)
class Candidate:
    summary: Reason
    insertions: frozenset[Insertion] = frozenset()
    objection: Reason | None = None
    bound: Bound | None = None
    setting: tuple[str, bool] | None = None

    @property
    def key(self) -> tuple[object, ...]:
        return self.insertions, self.bound, self.setting

    @property
    def drops_a_side(self) -> bool:
        return "fix_default" in self.summary.codes

    def as_fix(self, case: Case, files: Mapping[str, SourceFile], doubt: Reason | None) -> Fix:
        return Fix(
            kind="bound" if self.bound else "setting" if self.setting else "edit",
            summary=str(self.summary),
            patch="".join(patches_of(edited_files([self], files), context=1).values()) or None,
            config=config_of([self], case),
            gives_up=self.bound and _given_up(self.bound, case.dynamic[self.bound.size]),
            verified=doubt is None,
            doubt=doubt and str(doubt),
        )


def candidates_for(
    sighting: Sighting, files: Mapping[str, SourceFile], case: Case, mode: Mode, may_guard: bool = True
) -> Iterator[Candidate]:
    yield from (Candidate(*edit) for edit in _edits(sighting, files, mode, may_guard))
    for name, value in _settings(sighting):
        if name not in case.torch_config and (case.backend == "inductor" or not name.startswith("inductor.")):
            yield Candidate(Reason("fix_setting", name=name, value=json.dumps(value)), setting=(name, value))
    obstacle = sighting.obstacle
    for bound in (each for each in sighting.bounds if each.size in case.dynamic):
        summary = Reason(
            "fix_bound", size=bound.size, keys=_flow(bound.model_dump(exclude={"size"}, exclude_none=True))
        )
        if not (bound.multiple_of and mode == "unbacked"):
            yield Candidate(summary, bound=bound)
        elif obstacle.file and obstacle.file in files and obstacle.line:
            for edit in Source(obstacle.file, files[obstacle.file].text).check_multiple(obstacle.line):
                yield Candidate(summary.then("fix_also", other=edit.summary), edit.insertions, bound=bound)


def _edits(sighting: Sighting, files: Mapping[str, SourceFile], mode: Mode, may_guard: bool) -> Iterator[Edit]:
    obstacle = sighting.obstacle
    if obstacle.kind == "graph_break":  # the break may be deep inside a library's logger
        for file, line in ((obstacle.file, obstacle.line), *((each.file, each.line) for each in obstacle.callers[:2])):
            if file and file in files and line:
                yield from Source(file, files[file].text).skip_logging(line)
    elif obstacle.file and obstacle.file in files and obstacle.line and obstacle.kind != "backed":
        source = Source(obstacle.file, files[obstacle.file].text)
        if sighting.is_branch and sighting.answer is not None:
            yield from source.check_instead_of_raise(obstacle.line) if mode == "unbacked" else ()
            yield from source.default_branch(
                obstacle.line, obstacle.expression or "", sighting.answer, may_guard and mode == "unbacked"
            )
        elif sighting.is_branch:
            yield from source.skip_logging(obstacle.line)
        elif mode == "unbacked":
            yield from source.expand_attention_mask(obstacle.line)


def _settings(sighting: Sighting) -> list[tuple[str, bool]]:
    if sighting.obstacle.kind == "graph_break":
        return [(f"dynamo.{name}", True) for name in dict.fromkeys(_HINTED_SETTING.findall(sighting.log))]
    asked_at = sighting.obstacle.asked_at
    text = f"{asked_at.file if asked_at else ''} {sighting.obstacle.message or ''} {sighting.log}"
    return [setting for pattern, setting in _SETTINGS_BY_LOG.items() if re.search(pattern, text)]


def insertions_by_file(fixes: Iterable[Candidate]) -> dict[str, set[Insertion]]:
    found: dict[str, set[Insertion]] = defaultdict(set)
    for insertion in (each for fix in fixes for each in fix.insertions):
        found[insertion.file].add(insertion)
    return dict(sorted(found.items()))


def variant_of(fixes: Sequence[Candidate], case: Case, files: Mapping[str, SourceFile]) -> Variant:
    return Variant(
        edits={file: edited(files[file].text, own) for file, own in insertions_by_file(fixes).items()},
        dynamic=_bounded(fixes, case),
        torch_config=dict(fix.setting for fix in fixes if fix.setting),
    )


def edited_files(fixes: Iterable[Candidate], files: Mapping[str, SourceFile]) -> dict[str, EditedFile]:
    return {
        file: EditedFile(**files[file].model_dump(), insertions=frozenset(each[1:] for each in own))
        for file, own in insertions_by_file(fixes).items()
    }


def config_of(fixes: Sequence[Candidate], case: Case) -> str | None:
    """The keys to give the case, as YAML. `dynamic` is whole, since it replaces what the case has."""
    lines = []
    if bounded := _bounded(fixes, case):
        sizes = {
            name: each.model_dump(mode="json", exclude_defaults=True) for name, each in (case.dynamic | bounded).items()
        }
        lines.append(f"dynamic: {_flow(sizes)}")
    if settings := dict(fix.setting for fix in fixes if fix.setting):
        lines.append(f"torch_config: {_flow(settings)}")
    return "\n".join(lines) or None


def _flow(mapping: Mapping[str, object]) -> str:
    return re.sub(r'"([\w.]+)":', r"\1:", json.dumps(mapping))


def _bounded(fixes: Iterable[Candidate], case: Case) -> dict[str, Dimension]:
    found: dict[str, Dimension] = {}
    for bound in filter(None, (fix.bound for fix in fixes)):
        old = found.get(bound.size, case.dynamic[bound.size])
        lowest = max((each for each in (old.min, bound.min) if each is not None), default=None)
        highest = min((each for each in (old.max, bound.max) if each is not None), default=None)
        new = Dimension(min=lowest, max=highest, multiple_of=math.lcm(bound.multiple_of or 1, old.multiple_of))
        hint = old.hint if old.hint and new.allows(old.hint) else None
        found[bound.size] = new.model_copy(update={"hint": hint, "check": tuple(filter(new.allows, old.check))})
    return found


def _given_up(bound: Bound, old: Dimension) -> str:
    is_one = bound.min is not None and bound.min - 1 == (1 if old.min is None else old.min)
    parts = [
        bound.min and (f"{bound.size} = {bound.min - 1}" if is_one else f"{bound.size} < {bound.min}"),
        bound.max is not None and f"{bound.size} > {bound.max}",
        bound.multiple_of and f"{bound.size} % {bound.multiple_of} != 0",
    ]
    return ", ".join(each for each in parts if isinstance(each, str))
