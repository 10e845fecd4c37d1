"""Finds the causes of a gap, of a failure that only unbacked mode has, and of a slower compile."""

from drperf.perf.diagnose.inspector import UNCHANGED, Inspector, ask
from drperf.perf.diagnose.verifier import fault_of
from drperf.perf.model.case import Mode
from drperf.perf.model.diagnosis import Decision, FunctionGrowth
from drperf.perf.model.evidence import Variant

_MOST_FLIPS_COMPILED = 3
_MOST_FUNCTIONS = 5
# A function is named if it has this share of all the growth.
_GREW = 0.05


def gap_decisions(inspector: Inspector, tries: int) -> tuple[list[Decision], int]:
    """Return the decisions that change the program, by what flipping each saves, and how many change nothing."""
    every = _decisions(inspector, tries)
    timed = _worth_compiling(every, inspector)
    if timed:
        inspector.say(f"timing {len(timed)} flipped decision{'s' * (len(timed) > 1)}")
    flips: list[tuple[Mode, Variant]] = [("unbacked", Variant(flipped=(each.name,))) for each in timed]
    ratios = inspector.ratios([("unbacked", UNCHANGED), *flips]) if flips else []
    found = [
        each.model_copy(update={"change": ratio.change, "interval": ratio.interval}) if ratio else each
        for each, ratio in zip(timed, ratios, strict=True)
    ]
    found += [each for each in every if each.lines_changed and each not in timed]
    ranked = sorted(found, key=lambda each: (each.change or 0, -(each.lines_changed or 0)))
    return ranked, sum(each.lines_changed == 0 for each in every)


def cause_of_failure(inspector: Inspector, tries: int) -> Decision | None:
    """Return a decision whose other answer makes the case run and match eager in unbacked mode."""
    for decision in _worth_compiling(_decisions(inspector, tries), inspector):
        inspector.say(f"trying the other answer at {decision.name}")
        if not fault_of(inspector.samples([("unbacked", Variant(flipped=(decision.name,)))])[0]):
            return decision
    return None


def grown_functions(base: Inspector, head: Inspector, mode: Mode) -> list[FunctionGrowth]:
    """Return the Python functions in which the head's compile spends the most time more than the base's."""
    sides = []
    for side, inspector in (("base", base), ("head", head)):
        inspector.say(f"profiling the compiler on the {side}")
        with inspector.worker(mode, is_cold=True) as worker:
            sides.append(
                {(each.file, each.name, each.is_traced): each for each in ask(worker, "profile_compile").functions}
            )
    old, new = sides
    grown = []
    for key, after in new.items():
        calls, seconds = (old[key].calls, old[key].seconds) if key in old else (0, 0.0)
        # The time of one profiled run is noisy and its calls are not, so equal calls need far more time.
        if after.seconds > seconds and (after.calls > 1.1 * calls or after.seconds > 2 * seconds):
            where = {"name": after.name, "file": after.file, "line": after.line, "is_traced": after.is_traced}
            grown.append(
                FunctionGrowth.model_validate(
                    {**where, "calls": (calls, after.calls), "seconds": (seconds, after.seconds)}
                )
            )
    grown.sort(key=_growth, reverse=True)
    least = _GREW * max(map(_growth, grown), default=0)
    return [each for each in grown if _growth(each) >= least][:_MOST_FUNCTIONS]


def _growth(function: FunctionGrowth) -> float:
    return function.seconds[1] - function.seconds[0]


def _decisions(inspector: Inspector, tries: int) -> tuple[Decision, ...]:
    inspector.say("flipping the compiler's decisions")
    with inspector.worker("unbacked") as worker:
        return ask(worker, "decisions", tries=tries).decisions


def _worth_compiling(decisions: tuple[Decision, ...], inspector: Inspector) -> list[Decision]:
    """The model's own come first. Without Inductor there is no code to compare, so only those are tried."""
    has_code = inspector.case.backend == "inductor"
    changing = [each for each in decisions if each.lines_changed or not (has_code or each.asked_at)]
    ranked = sorted(changing, key=lambda each: (each.asked_at is not None, -(each.lines_changed or 0)))
    return ranked[:_MOST_FLIPS_COMPILED]
