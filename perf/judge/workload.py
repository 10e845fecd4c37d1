"""Checks that two sides ran on the same inputs, and describes differences in their set-up."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from drperf.perf.model.evidence import Arguments, Round, Sample

_FLOATING = re.compile(r"\bb?float\d+\w*")
_MOST_NAMED = 8


def same_inputs(old: Sample, new: Sample) -> bool:
    return _same_tensors(old, new) and (old.arguments == new.arguments or not any(_argument_changes(old, new)))


def without_volatile_arguments(rounds: list[Round]) -> list[Round]:
    """Remove from a case's rounds the arguments that vary between processes of one tree, such as a start time.

    An argument that is constant on any tree is kept, so that a PR cannot hide a change by making it vary.
    """
    described = [(s.tree, s.arguments) for taken in rounds for s in taken.samples if s.arguments]
    if all(arguments == described[0][1] for _, arguments in described):
        return rounds
    seen: dict[tuple[str, str], list[str]] = defaultdict(list)
    for tree, arguments in described:
        for path, value in (arguments.given | arguments.fields).items():
            seen[tree, path].append(value)
    steady = {path for (_, path), values in seen.items() if len(values) > 1 and len(set(values)) == 1}
    volatile = {path for (_, path), values in seen.items() if len(set(values)) > 1} - steady

    def steadied(sample: Sample) -> Sample:
        if sample.arguments is None:
            return sample
        kept = {name: {p: each for p, each in group.items() if p not in volatile} for name, group in sample.arguments}
        return sample.model_copy(update={"arguments": Arguments(**kept)})

    return [taken.with_samples(map(steadied, taken.samples)) for taken in rounds] if volatile else rounds


def may_be_volatile(rounds: Sequence[Round], old: Sample, new: Sample) -> bool:
    """Whether only non-tensor arguments differ, and a side has run too few times to tell if they vary."""
    trees = [sample.tree for taken in rounds for sample in taken.samples if sample.arguments]
    return _same_tensors(old, new) and min(trees.count(old.tree), trees.count(new.tree)) < 2


def input_changes(old: Sample, new: Sample) -> str:
    """Says how the inputs differ."""
    tensors = [] if _same_tensors(old, new) else [f"{old.inputs} on the base, now {new.inputs}"]
    return "; ".join([*tensors, *_argument_changes(old, new)][:_MOST_NAMED])


def inputs_signature(old: Sample, new: Sample) -> str:
    """Return the signature that a waiver of the input difference must match."""
    return "; ".join([str(new.inputs), *_argument_changes(old, new)])


def setup_changes(ran: Sequence[tuple[Sample, Sample]]) -> tuple[str, ...]:
    """Describe the head's changes to weight dtypes, randomness and settings. These are notes, and never block."""
    found = []
    for old, new in ran[:1]:
        if old.weights and new.weights and old.weights != new.weights:
            found.append(f"the weights' dtype changed: {old.weights} → {new.weights}")
        if old.is_random is False and new.is_random:
            found.append("the call became random: it draws random numbers now, as with dropout left on in inference")
    for old, new in [pair for pair in ran if pair[0].settings and pair[1].settings][:1]:
        changed = (
            f"{name} {old.settings.get(name, 'unset')} → {new.settings.get(name, 'unset')}"
            for name in dict.fromkeys([*old.settings, *new.settings])
            if old.settings.get(name) != new.settings.get(name)
        )
        if named := list(changed):
            more = f", and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
            found.append(f"the settings differ between the sides: {', '.join(named[:_MOST_NAMED])}{more}")
    return tuple(found)


def _same_tensors(old: Sample, new: Sample) -> bool:
    """Whether the input tensors match, allowing their float dtype to change if the weights' dtype did."""
    if old.inputs == new.inputs:
        return True
    recast = bool(old.weights and new.weights and old.weights != new.weights)
    return recast and _any_float(old.inputs or "") == _any_float(new.inputs or "")


@lru_cache(maxsize=256)
def _any_float(inputs: str) -> str:
    return _FLOATING.sub("float", inputs)


def _argument_changes(old: Sample, new: Sample) -> Iterator[str]:
    """Describe changed arguments. A field on only one side is a class change, and is ignored."""
    if old.arguments is None or new.arguments is None:
        return
    before, after = ({**each.given, **each.fields} for each in (old.arguments, new.arguments))
    shared = [path for path in old.arguments.fields if path in new.arguments.fields]
    for path in dict.fromkeys([*old.arguments.given, *new.arguments.given, *shared]):
        if before.get(path) != after.get(path):
            yield f"{path} is {before.get(path, 'not given')} on the base, now {after.get(path, 'not given')}"
