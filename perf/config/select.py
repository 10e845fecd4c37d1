"""Expands a policy and the command line's selection into cases."""

import itertools
import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field

from drperf.perf.config.schema import CONFIG_PATH, CaseEntry, CaseSettings, Policy
from drperf.perf.errors import InputError
from drperf.perf.model.case import Autocast, Case, Device, Dimension, Dtype, Mode, Phase, names_case
from drperf.perf.model.traffic import SizeRange
from drperf.perf.patterns import SECONDS, Expression, TooSlow
from drperf.perf.spelling import nearest, suggestion
from drperf.perf.suites.catalog import SUITES, Definition, SuiteOptions, definitions_of, is_external_model
from drperf.perf.value import Value

MAX_CELLS = 5000
MAX_NAME = 400
MAX_CASE_CHARACTERS = 8 * 2**20
MAX_SHAPES = 200
_EXPORTING = {"aot_inductor": "AOTInductor", "onnxruntime": "ONNX Runtime"}


class NothingSelected(InputError):
    """The selection matches no case."""


class NoMatch(NothingSelected):
    """A `-k` pattern matches no case. Unlike a wrong name, this gives no result and not a usage error."""


class Selection(Value):
    """The command line's filters and overrides. `suites` run in place of the policy's cases."""

    suites: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    pattern: str | None = None
    modes: tuple[Mode, ...] | None = None
    backend: str | None = None
    dtype: Dtype | None = None
    autocast: Autocast | None = None
    phase: Phase | None = None
    sizes: dict[str, int] = Field(default_factory=dict)
    overrides: CaseSettings = CaseSettings()


def select_cases(policy: Policy, selection: Selection, device: Device, source: str = CONFIG_PATH) -> tuple[Case, ...]:
    cases = list(_cases(policy, selection, device, source))
    if not cases:
        raise NothingSelected(f"{source}: `cases` is empty. Add a case, or `- suite: huggingface`.")
    chosen = _narrow(cases, selection)
    known = sorted({name for case in chosen for name in case.sizes})
    for name in selection.sizes:
        if name not in known:
            raise InputError(f"--size: no selected case has a size named `{name}`. {suggestion(name, known)}")
    for case in chosen:
        _check_dimensions(case)
    chosen = list(map(_with_possible_modes, chosen))
    if (cells := sum(len(case.modes) for case in chosen)) > MAX_CELLS:
        raise InputError(f"{source}: gives {cells:,} cells, over the limit of {MAX_CELLS:,}. Use fewer cases or modes.")
    return tuple(_with_skips(case, policy, device) for case in chosen)


def check_cases(policy: Policy, source: str) -> None:
    """Refuses a policy whose entries are each well formed, but give no valid cases."""
    if policy.cases:
        sizes = {name: None for case in select_cases(policy, Selection(), "cpu", source) for name in case.sizes}
        _require_sizes(policy.traffic if isinstance(policy.traffic, dict) else (), sizes, f"{source}: traffic")


def _cases(policy: Policy, selection: Selection, device: Device, source: str) -> Iterator[Case]:
    entries = [(f"{source}: cases[{index}]", entry) for index, entry in enumerate(policy.cases)]
    if suites := suites_of(policy, selection):
        configured = {entry.suite: entry.model_copy(update={"only": ()}) for _, entry in entries}
        entries = [("--suite", configured.get(name) or CaseEntry(suite=name)) for name in suites]
    origins: dict[str, str] = {}
    characters = 0
    for origin, entry in entries:
        for definition in _definitions(entry, origin, selection, device):
            sizes = {**definition.get("sizes", {}), **entry.sizes}
            sizes = {**_middles(entry.traffic, sizes, origin), **sizes}
            if entry.command:
                fields = _command_fields(entry, policy, selection)
            else:
                fields = _model_fields(definition, entry, policy, selection, sizes, origin)
            fields |= {"environment": policy.environment.model_copy(update={"python": None}), "suite": entry.suite}
            # Each case carries its own copy of the settings, into every job and result file.
            characters_each = len(repr((fields, sizes.keys())))
            for suffix, values in _expand(sizes, selection.sizes, origin):
                name = fields["name"] + suffix
                if len(name) > MAX_NAME:
                    raise InputError(f"{origin}: the name `{name[:60]}…` has over {MAX_NAME} characters. Shorten it.")
                if name in origins:
                    raise InputError(f"{origin}: `{name}` is defined by {origins[name]} too. Give it another `name`.")
                if len(origins) == MAX_CELLS:
                    raise InputError(f"{source}: gives over {MAX_CELLS:,} cells. Use fewer entries or sizes.")
                if (characters := characters + characters_each) > MAX_CASE_CHARACTERS:
                    raise InputError(
                        f"{source}: its cases' settings come to over {MAX_CASE_CHARACTERS >> 20} MB. "
                        "Move large values into the cases' code."
                    )
                origins[name] = origin
                yield Case.model_validate({**fields, "name": name, "sizes": values, "origin": origin})


def suites_of(policy: Policy, selection: Selection) -> tuple[str, ...]:
    """The suites that run in place of the policy's cases. A new external model implies `huggingface`."""
    known = [name for entry in policy.cases for name in (entry.name or "", *entry.only)]
    external = (name for name in selection.only if is_external_model(name) and "*" not in name)
    is_new = any(not any(names_case(name, each) or name.startswith(f"{each}[") for each in known) for name in external)
    return tuple(dict.fromkeys(selection.suites or (["huggingface"] if is_new else [])))


def _model_fields(
    definition: Definition,
    entry: CaseEntry,
    policy: Policy,
    selection: Selection,
    sizes: Mapping[str, object],
    origin: str,
) -> dict[str, Any]:
    flags = selection.model_dump(include={"modes", "backend", "dtype", "autocast", "phase"}, exclude_none=True)
    written = policy.given(), definition, entry.given(), selection.overrides.given(), flags
    # `Case` defaults to float32 for the sake of stored cases, so "cast nothing" has to be spelled out.
    fields = merged({"dtype": None}, definition.get("defaults", {}), *written, definition.get("fixed", {}))
    fields.pop("defaults", None)
    fields.pop("fixed", None)
    fields["dynamic"] = _dynamic(fields.get("dynamic"), sizes, {*entry.dynamic, *selection.overrides.dynamic}, origin)
    training_args = fields.pop("training_args", {})
    if fields.get("phase") == "training":
        fields["args"] = {**fields.get("args", {}), **training_args}
    else:
        if entry.optimizer and selection.phase is None and "phase" not in selection.overrides.given():
            raise InputError(f"{origin}.optimizer: it steps only in training. Add `phase: training`.")
        fields.pop("optimizer", None)
    _add_traffic(fields, sizes.keys() - selection.sizes.keys())
    fields["modes"] = tuple(dict.fromkeys(fields.get("modes", policy.modes)))
    if reason := fields.pop("impossible", None):
        fields["skipped"] = dict.fromkeys(fields["modes"], reason)
    sweep = {**definition.get("sweep", {}), **entry.sweep}
    _require_sizes(sweep, sizes, f"{origin}.sweep")
    if math.prod(map(len, sweep.values())) > MAX_SHAPES:
        raise InputError(f"{origin}.sweep: gives over {MAX_SHAPES} shapes. List fewer values.")
    fields["sweep"] = {name: [selection.sizes[name]] if name in selection.sizes else sweep[name] for name in sweep}
    return fields


def _middles(traffic: Mapping[str, SizeRange] | str | None, sizes: Collection[str], origin: str) -> dict[str, int]:
    """The sizes at which a case is proved and checked, where its own `traffic` names one that `sizes` does not."""
    ranges = traffic if isinstance(traffic, Mapping) else {}
    for name in ranges.keys() - set(sizes):
        if meant := nearest(name, set(sizes) - ranges.keys(), cutoff=0.75):
            raise InputError(f"{origin}.traffic: `{name}` is not in `sizes`. Did you mean `{meant}`?")
    return {name: (each.min + each.max + 1) // 2 for name, each in ranges.items()}


def _add_traffic(fields: dict[str, Any], free: Collection[str]) -> None:
    """Keeps the traffic's ranges for the `free` sizes, and makes those dynamic."""
    traffic = fields.get("traffic")
    if isinstance(traffic, dict):
        traffic = {name: SizeRange.model_validate(each) for name, each in traffic.items() if name in free}
        varied = {name: {"min": 0} if each.min == 0 else {} for name, each in traffic.items() if each.min < each.max}
        fields["dynamic"] = fields["dynamic"] | {name: varied[name] for name in varied if name not in fields["dynamic"]}
    fields["traffic"] = traffic if traffic and free else None
    if not fields["traffic"]:
        fields.pop("requests", None)
    else:
        fields["always_time"] = True  # a record holds one graph, and traffic runs many


def _command_fields(entry: CaseEntry, policy: Policy, selection: Selection) -> dict[str, Any]:
    """The fields of a command case. Dr. Perf compiles nothing for it, so its only mode is eager."""
    given = merged(policy.given(), entry.given(), selection.overrides.given())
    settings: dict[str, Any] = {key: given[key] for key in ("thresholds", "timeout", "env") if key in given}
    return {**settings, "name": entry.name, "command": entry.command, "modes": ["eager"], "metrics": ["latency"]}


def _definitions(entry: CaseEntry, origin: str, selection: Selection, device: Device) -> Sequence[Definition]:
    if entry.suite is None:
        return [{"name": entry.name, "model": entry.model, "inputs": entry.inputs}]
    if entry.suite not in SUITES:
        raise InputError(f"{origin}: there is no suite named `{entry.suite}`. {suggestion(entry.suite, list(SUITES))}")
    backend = selection.backend or selection.overrides.given().get("backend") or entry.given().get("backend")
    has_batch = "batch" in {**entry.sizes, **selection.sizes}
    names = selection.only if origin == "--suite" else entry.only
    options = SuiteOptions(device, names, has_batch, str(backend) if backend else None, (*entry.only, *selection.only))
    found = definitions_of(entry.suite, options)
    known = [definition["name"] for definition in found]
    for name in entry.only:
        if not any(names_case(name, each) for each in known):
            raise InputError(f"{origin}.only: {entry.suite} has no `{name}`. {suggestion(name, known)}")
    picked = {each["name"]: each for name in entry.only for each in found if names_case(name, each["name"])}
    return list(picked.values()) or found


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merges settings, with later layers winning. Mappings merge key by key, except `dynamic` and `traffic`."""
    found: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(found.get(key), dict)
            found[key] = merged(found[key], value) if both and key not in ("dynamic", "traffic") else value
    return found


def _dynamic(given: Any, sizes: Mapping[str, object], required: set[str], origin: str) -> dict[str, Any]:
    """The case's dynamic sizes. A top-level name that it lacks is ignored; one in `required` is an error."""
    _require_sizes(required, sizes, f"{origin}.dynamic")
    names = ["batch"] if given is None else given
    return {name: names[name] if isinstance(names, dict) else {} for name in names if name in sizes}


def _require_sizes(names: Iterable[str], sizes: Mapping[str, object], where: str) -> None:
    if unknown := sorted(set(names) - sizes.keys()):
        name, meant = unknown[0], nearest(unknown[0], sizes)
        fix = f"Did you mean `{meant}`?" if meant else f"Add it there, like sizes: {{{name}: 8}}."
        raise InputError(f"{where}: `{name}` is not in `sizes`. {fix}")


def _expand(sizes: Mapping[str, Any], forced: Mapping[str, int], origin: str) -> Iterator[tuple[str, dict[str, int]]]:
    """Yields a name suffix and sizes for each combination of the sizes that are lists."""
    listed = [name for name, value in sizes.items() if isinstance(value, tuple | list)]
    choices = {name: [value] for name, value in sizes.items()}
    choices |= {name: list(dict.fromkeys(sizes[name])) for name in listed}
    choices |= {name: [value] for name, value in forced.items() if name in sizes}
    if math.prod(map(len, choices.values())) > MAX_CELLS:
        raise InputError(f"{origin}.sizes: gives over {MAX_CELLS:,} cells. List fewer values.")
    for combination in itertools.product(*choices.values()):
        values = dict(zip(choices, combination, strict=True))
        yield "[" + ",".join(f"{name}={values[name]}" for name in listed) + "]" if listed else "", values


def _narrow(cases: list[Case], selection: Selection) -> list[Case]:
    names = [case.name for case in cases]
    for wanted in selection.only:
        if not any(names_case(wanted, name) for name in names):
            raise NothingSelected(f"--only: no case is named `{wanted}`. {suggestion(wanted, names)}")
    named = [case for case in cases if not selection.only or any(names_case(n, case.name) for n in selection.only)]
    return _matching(named, selection.pattern) if selection.pattern else named


def _matching(cases: list[Case], pattern: str) -> list[Case]:
    try:
        expression = Expression(pattern, ignore_case=True)
        deadline = time.thread_time() + SECONDS
        chosen = [case for case in cases if expression.search(case.name, deadline - time.thread_time())]
    except ValueError as error:
        raise InputError(f"-k: `{pattern[:200]}` is not a regular expression that can be used: {error}.") from None
    except TooSlow:
        raise InputError(f"-k: `{pattern[:200]}` takes too long to match. Use fewer nested repeats.") from None
    if not chosen:
        raise NoMatch(f"-k: `{pattern[:200]}` matches no case. {suggestion('', (case.name for case in cases))}")
    return chosen


def _check_dimensions(case: Case) -> None:
    for name, dimension in case.dynamic.items():
        if isinstance(case.traffic, dict) and (ends := case.traffic.get(name)):
            step = dimension.multiple_of
            lowest, highest = -(-ends.min // step) * step, ends.max // step * step
            for value in (lowest, highest) if lowest <= highest else (ends.min,):
                if violated := _violated_bound(dimension, value):
                    raise InputError(f"{case.origin}.traffic.{name}: {value} is {violated} in `dynamic`. Change one.")
        hint = () if dimension.hint is None else (dimension.hint,)
        for value in (case.sizes[name], *hint, *dimension.check, *case.sweep.get(name, ())):
            if violated := _violated_bound(dimension, value):
                raise InputError(f"{case.origin}.dynamic.{name}: {value} is {violated}. Change the one or the other.")


def _violated_bound(dimension: Dimension, value: int) -> str | None:
    if dimension.min is not None and value < dimension.min:
        return f"under its `min` of {dimension.min}"
    if dimension.max is not None and value > dimension.max:
        return f"over its `max` of {dimension.max}"
    return f"not a `multiple_of` {dimension.multiple_of}" if value % dimension.multiple_of else None


def _with_possible_modes(case: Case) -> Case:
    """Replaces backed and unbacked by one mode if no size is dynamic, as both would compile the same program."""
    if case.dynamic or isinstance(case.traffic, str):
        return case
    instead: Mode = "backed" if case.compile and case.compile.dynamic else "static"
    modes = (instead if mode in ("backed", "unbacked", "size_oblivious") else mode for mode in case.modes)
    return case.changed(modes=tuple(dict.fromkeys(modes)))


def _with_skips(case: Case, policy: Policy, device: Device) -> Case:
    impossible = {mode: reason for mode in case.modes if (reason := _unsupported_reason(case, mode))}
    listed = {
        mode: skip.reason
        for skip in policy.skip
        if skip.case is None or names_case(skip.case, case.name)
        for mode in case.modes
        if skip.backend in (None, case.backend) and skip.mode in (None, mode) and skip.device in (None, device)
    }
    return case.changed(skipped={**case.skipped, **impossible, **listed}) if impossible or listed else case


def _unsupported_reason(case: Case, mode: Mode) -> str | None:
    name = _EXPORTING.get(case.backend)
    if name is None or mode == "eager":
        return None
    if case.phase == "training":
        return f"{name} is for inference only"
    if not case.compile:
        return f"{name} cannot export a model that compiles itself"
    return f"{name} has no mode `{mode}`, which is torch.compile's" if mode in ("auto", "size_oblivious") else None
