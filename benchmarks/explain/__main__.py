"""How much `drperf explain` finds, how sound its fixes are, and what it costs: `python -m benchmarks.explain`."""

import statistics
import time
from collections.abc import Callable, Sequence

import click

from benchmarks.explain import obstacles, slowdowns, traps
from benchmarks.explain.lab import Lab, Planted, lab
from drperf.perf.diagnose.inspector import ask
from drperf.perf.judge.explain import explain
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from drperf.perf.suites.huggingface_models import MODELS


def listed(on: Lab, names: Sequence[str]) -> None:
    """How many planted obstacles the survey lists, and how many others."""
    found = planted = others = 0
    for model in _chosen(obstacles.MODELS, names):
        with on.inspector(model.case, on.write(model.name, model.text)).worker("unbacked") as worker:
            seen = [each.obstacle for each in ask(worker, "survey", generates_code=True).sightings]
        lines = {each.line for each in seen if each.file == "net.py" and each.kind != "backed"}
        extra = [each for each in seen if each.kind != "backed" and each.line not in model.lines]
        print(f"{model.name}: {len(lines & model.lines)} of {len(model.lines)}; missed {sorted(model.lines - lines)}")
        for each in extra:
            print(f"    also {each.kind} {each.expression or each.message} at {each.place}: {each.source}")
        found, planted, others = found + len(lines & model.lines), planted + len(model.lines), others + len(extra)
    print(f"Listed {found} of {planted} planted obstacles ({found / planted:.0%}), and {others} that were not planted")


def soundness(on: Lab, names: Sequence[str]) -> None:
    """A trap may be fixed by a bound, which says what it gives up. An edit that is marked verified is unsound."""
    for label, models in (("traps", traps.TRAPS), ("sound edits", traps.SOUND)):
        edited = 0
        for model in (chosen := _chosen(models, names)):
            diagnosis = on.diagnose(model.case, on.write(model.name, model.text), obstacles_in=("unbacked",))
            edited += any(each.fix and each.fix.verified and each.fix.kind == "edit" for each in diagnosis.obstacles)
            print(f"{model.name}: {_fixes(diagnosis)}")
        print(f"Of {len(chosen)} {label}, {edited} got an edit that is marked verified")


def lines(on: Lab, names: Sequence[str]) -> None:
    """Whether the true line is among the first three that are shown."""
    hits, case = [], slowdowns.BASE.case
    base = on.write("base", slowdowns.BASE.text)
    for model in _chosen((*slowdowns.SLOWDOWNS, *slowdowns.GAPS), names):
        head, is_gap = on.write(model.name, model.text), model in slowdowns.GAPS
        old: tuple[str, Mode] = (head if is_gap else base, "backed")
        new: tuple[str, Mode] = (head, "unbacked" if is_gap else "backed")
        taken = on.runner.take(RoundSpec(case=case, workers=tuple(WorkerSpec(tree=t, mode=m) for t, m in (old, new))))
        explanation = explain([taken], old, new, is_timed=True)
        decisions = on.diagnose(case, head, explains_gap=True).decisions if is_gap else ()
        moved = [each.lines[0].line if each.lines else None for each in (explanation.moved if explanation else ())]
        shown = [*(each.line for each in decisions), *moved][:3]
        hits.append(bool(model.lines & set(shown)))
        change = taken.latency_ms[new] / taken.latency_ms[old] - 1
        print(f"{model.name}: {change:+.0%}; true lines {sorted(model.lines)}; shown {shown}, moved {moved}")
    print(f"The true line is in the top three for {sum(hits)} of {len(hits)}")


def time_to_list(on: Lab, names: Sequence[str]) -> None:
    """The survey against one cold compile in backed mode, which every model here survives. Both start when built."""
    cases = [(m.case, on.write(m.name, m.text)) for m in _chosen(obstacles.MODELS, names)]
    cases += [
        (_of_suite(name), on.write("suite", ""))
        for name in ("DistillGPT2", "T5Small", "BertForMaskedLM")
        if not names or name in names
    ]
    ratios = []
    for case, tree in cases:
        inspector = on.inspector(case, tree)
        with inspector.worker("unbacked", is_cold=True) as worker:
            worker.build()
            started = time.perf_counter()
            ask(worker, "survey", generates_code=True)
            survey_s = time.perf_counter() - started
        workers = (WorkerSpec(tree=tree, mode="backed", thorough=False),)
        (sample,) = on.runner.take(
            RoundSpec(case=case.changed(metrics=["compile_time"]), workers=workers, cold=True)
        ).samples
        assert sample.compile_s, sample.fault
        ratios.append(survey_s / sample.compile_s)
        print(f"{case.name}: listed in {survey_s:.1f} s, compiled in {sample.compile_s:.1f} s: {ratios[-1]:.2f} times")
    print(f"Listing over a cold compile: {statistics.median(ratios):.2f} at the median, {max(ratios):.2f} at most")


def huggingface(on: Lab, names: Sequence[str]) -> None:
    """How many of the suite's models are verified as unbacked: as they are, and with the generated fixes."""
    plain = fixed = 0
    for name in (chosen := names or list(MODELS)):
        case, tree = _of_suite(name), on.write("suite", "")
        diagnosis = on.diagnose(case, tree, obstacles_in=("unbacked",))
        plain += (is_plain := not (diagnosis.obstacles or diagnosis.fault))
        fixed += bool(diagnosis.remedy) or is_plain
        print(f"{name}: {_fixes(diagnosis) or 'verified as it is'}", flush=True)
    print(f"Of {len(chosen)} models, {plain} have no obstacle, and {fixed} are verified as unbacked with the fixes")


def _of_suite(name: str) -> Case:
    settings = MODELS[name].settings("cpu")
    settings["sizes"] |= {"layers": 1, "seq": 512 if "Longformer" in name else 32}
    functions = {"model": "@huggingface:model", "inputs": "@huggingface:inputs"}
    return Case.model_validate(
        {"name": name, **functions, **settings, "dynamic": {"batch": {}}, "metrics": ["compile_time"]}
    )


def _fixes(diagnosis: Diagnosis) -> str:
    said = (
        f"{each.kind} at {each.place}: "
        + (f"{each.fix.summary} ({each.fix.doubt or 'verified'})" if each.fix else str(each.no_fix))
        for each in diagnosis.obstacles
    )
    return "\n    ".join([*said, *([f"failed: {diagnosis.fault.message}"] if diagnosis.fault else [])])


def _chosen(models: Sequence[Planted], names: Sequence[str]) -> list[Planted]:
    return [each for each in models if not names or each.name in names]


PARTS: dict[str, Callable[[Lab, Sequence[str]], None]] = {
    each.__name__: each for each in (listed, soundness, lines, time_to_list, huggingface)
}


@click.command()
@click.argument("part", type=click.Choice(list(PARTS)))
@click.argument("names", nargs=-1)
def main(part: str, names: tuple[str, ...]) -> None:
    """Run one part, on all of its models or on those named."""
    with lab() as on:
        PARTS[part](on, names)


if __name__ == "__main__":
    main()
