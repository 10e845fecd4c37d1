import pytest

from drperf.bot.projections.save import save_names, save_trunk_run, trunk_readings
from drperf.bot.projections.trend_lines import MAX_POINTS, RunRange
from drperf.bot.store import Store
from drperf.bot.store.points import Reading
from drperf.bot.web.queries.compare import compare
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.evidence import Round, Sample
from tests.bot.store.test_store import attempt, database, store  # noqa: F401

MODEL = Case(name="a/model", model="m.py:model", inputs="m.py:inputs", modes=("backed",))
COMMAND = Case(name="suite", command="pytest", modes=("eager",), metrics=("latency",))


def measure(rows: Store, code, machine, case=MODEL, skip=()):
    """Commit i takes code[i] ms, times the slowness of the machine in its run. Each is run beside the one before."""
    job = attempt(rows)
    for index in (index for index in range(1, len(code)) if index not in skip):
        trees = tuple(Tree(tree=f"t{at}", commit=f"{at:040}") for at in (index - 1, index))
        comparison = Comparison(trees=trees, cases=(case,), runner="h100")
        samples = []
        for tree, ms in zip(trees, code[index - 1 : index + 1], strict=True):
            calls = (ms * machine[index],)
            timed = {"benchmarks_ms": {"parse": calls}} if case.command else {"turns_ms": (calls,)}
            samples.append(Sample(tree=tree.tree, mode=case.modes[0], **timed))
        rounds = [Round(id=f"{index}-{n}", case=case.key, runner="h100", samples=samples) for n in range(4)]
        rows.rounds.add(rounds, job, index)
        save_names(rows, comparison)
        save_trunk_run(rows, comparison, trunk_readings(rows, comparison, rounds), index)
    (line,) = RunRange(rows, "h100", "latency", 1, rows.points.last_run("h100")).lines()
    return line


def test_a_step_of_the_machine_is_told_from_one_of_the_code(store):  # noqa: F811
    line = measure(store, code=[10] * 6 + [12] * 10, machine=[1] * 11 + [1.2] * 5)
    assert [(change.after.tree.tree, change.confirmed) for change in line.changes] == [("t6", True), ("t11", False)]
    assert line.paired(0, -1).change == pytest.approx(0.2, abs=1e-4)


def test_a_run_that_was_missed_breaks_the_chain_of_pairs(store):  # noqa: F811
    (change,) = measure(store, code=[10] * 5 + [12] * 5, machine=[1] * 10, skip=[5]).changes
    assert (change.before.tree.tree, change.after.tree.tree, change.confirmed) == ("t4", "t6", None)


def test_each_benchmark_of_a_command_has_a_line_and_can_be_compared(store):  # noqa: F811
    line = measure(store, code=[10] * 4 + [12] * 3, machine=[1] * 6 + [2], case=COMMAND)
    assert (line.name, line.values) == ("suite[parse]", [10, 10, 10, 12, 12, 24])
    together, apart = (compare(store, "t3", right)[0] for right in ("t4", "t6"))
    assert (together.cell, together.together, together.latency.change) == (line.cell, True, pytest.approx(0.2))
    assert (apart.together, apart.latency, apart.figure("latency_ms").right) == (False, None, pytest.approx(24))


def test_a_long_history_is_thinned_and_a_narrower_span_finds_the_commit(store):  # noqa: F811
    save_names(store, Comparison(trees=(), cases=(MODEL,), runner="h100"))
    with store.database.transaction():
        for run in range(1, 601):
            readings = {MODEL.cell("backed", "h100"): Reading(10 + (run >= 333), "ms", run, 0, 0)}
            store.points.add("h100", run, Tree(tree=str(run)), run, {"latency": readings})
    whole = RunRange(store, "h100", "latency", store.points.first_run_since("h100", 0), 600)
    (wide,) = whole.lines()[0].changes
    assert len(whole.points) == MAX_POINTS and wide.before.run < 333 <= wide.after.run
    (exact,) = RunRange(store, "h100", "latency", wide.before.run - 20, wide.after.run + 20).lines()[0].changes
    assert (exact.before.run, exact.after.run) == (332, 333)
