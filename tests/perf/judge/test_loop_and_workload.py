"""What a plain loop shows is judged, and two sides are compared only on the same work."""

import pytest

from drperf.bot.report.standalone import html_report, markdown_report
from drperf.perf.judge import judge
from drperf.perf.judge.compact import compact
from drperf.perf.model.evidence import Arguments, Fault, Loop, Untrimmed
from drperf.perf.model.results import Results
from tests.perf.judge.lab import one_cell

GUARD = Fault(cause="recompile", message="", expression="self.steps == 3", file="m.py", line=11)
ENDLESS = {"recompiles": 4, "keeps_recompiling": True, "first_recompile": 2, "recompile_fault": GUARD}
FULL = Fault(cause="run", message="IndexError: the cache is full")


def looping(ms=10, **fields):
    return {"ms": ms, "loop": Loop(**{"calls": 2000, "mean_ms": ms, "growth_bytes": 0, **fields})}


@pytest.mark.parametrize(
    ("base", "head", "notable"),
    [
        (looping(), looping(), {}),
        (looping(), looping(**ENDLESS), {"recompiles": "real"}),
        (looping(recompiles=1), looping(**ENDLESS), {"recompiles": "real"}),
        (looping(**ENDLESS), looping(**ENDLESS), {"recompiles": "broken_trunk"}),
        (looping(**ENDLESS), looping(), {"recompiles": "improved"}),
        (looping(calls=100), looping(recompiles=1, first_recompile=500), {}),
        (looping(), looping(mean_ms=70), {"stalls": "real"}),
        (looping(), looping(mean_ms=13), {"stalls": "real"}),
        (looping(), looping(ms=13), {"latency": "real"}),
        (looping(mean_ms=20), looping(ms=5, mean_ms=15), {"latency": "improved"}),
        (looping(), looping(growth_bytes=16384), {"memory_growth": "real"}),
        (looping(growth_bytes=16384), looping(growth_bytes=17000), {}),
        (looping(), looping(growth_bytes=60), {}),
        (looping(), looping(calls=512, error=FULL), {"status": "real"}),
        (looping(calls=512, error=FULL), looping(calls=512, error=FULL), {}),
        (looping(calls=5, held_calls=2000, **ENDLESS), looping(calls=512, error=FULL), {"recompiles": "improved"}),
        (looping(recompiles=1), looping(calls=100, held_calls=2000, error=FULL, error_call=101), {"status": "real"}),
        (looping(recompiles=1), looping(calls=3000, recompiles=2, recompiled_at=(2, 2500)), {}),
        (looping(growth_bytes=None), looping(growth_bytes=None), {"memory_growth": "skipped"}),
    ],
)
def test_each_finding_of_a_loop(base, head, notable):
    lab = one_cell(base, head).measure()
    again = judge(lab.comparison, list(map(compact, lab.rounds)))

    assert lab.notable() == {f"encoder backed {metric}": verdict for metric, verdict in notable.items()}
    assert [f.verdict for f in again.findings] == [f.verdict for f in lab.judgement.findings]


def test_the_loop_runs_once_unless_it_has_something_to_confirm():
    quiet, leaking = one_cell(looping(), looping()).measure(), one_cell(looping(), looping(growth_bytes=9999)).measure()

    assert [order.workers[0].loop for order in quiet.orders] == [True, False]
    assert all(seat.loop for order in leaking.orders for seat in order.workers)


def test_one_hiccup_of_the_machine_blocks_nothing():
    lab = one_cell(looping(), lambda run: looping(mean_ms=40 if run.number == 0 else 10)).measure()

    assert (lab.outcome, lab.notable()) == ("pass", {})


def stalling(in_timing, stalls):
    """Calls of 10 ms, and a stall of a second. Only the loops after the first are long enough to hold `stalls`."""

    def tree(run):
        calls, met = (180, stalls) if run.number else (30, 0)
        untrimmed = Untrimmed(calls=90, longest_ms=1000 if in_timing(run.number) else 12)
        loop = looping(calls=calls, mean_ms=10 + 1000 * met / calls, longest_ms=1000 if met else 12)
        return {**loop, "loop_planned": calls, "untrimmed": untrimmed}

    return tree


@pytest.mark.parametrize(
    ("base", "head", "outcome"),
    [
        (stalling(lambda _: False, 0), stalling(lambda _: True, 2), "blocked"),
        (stalling(lambda _: False, 0), stalling(lambda number: number == 0, 0), "pass"),
        (stalling(lambda _: False, 2), stalling(lambda _: True, 3), "pass"),
    ],
    ids=["new stall", "hiccup", "old stall in another phase"],
)
def test_a_stall_in_the_timing_gets_a_loop_that_is_long_enough(base, head, outcome):
    lab = one_cell(base, head).measure()

    assert lab.outcome == outcome and (outcome == "blocked" or len(lab.rounds) == 2)
    assert [order.workers[0].loop_calls for order in lab.orders[:2]] == [0, 180]


def test_a_lone_tree_fails_only_if_it_never_stops_compiling():
    assert one_cell(looping(**ENDLESS)).measure().notable() == {"encoder backed recompiles": "real"}
    assert one_cell(looping(recompiles=1, growth_bytes=9999)).measure().outcome == "pass"


@pytest.mark.parametrize(
    ("base", "head", "outcome"),
    [
        (Arguments(given={"steps": "10"}), Arguments(given={"steps": "2"}), "no_result"),
        (Arguments(), Arguments(given={"steps": "2"}), "no_result"),
        (Arguments(fields={"options.beams": "4"}), Arguments(fields={"options.beams": "1"}), "no_result"),
        (Arguments(), Arguments(fields={"cache.is_full": "False"}), "pass"),
    ],
)
def test_plain_arguments_count_as_inputs(base, head, outcome):
    lab = one_cell({"arguments": base}, {"arguments": head}).measure()

    assert lab.outcome == outcome
    assert ("the inputs differ" in lab.finding("latency").reason) == (outcome == "no_result")


def test_an_argument_that_differs_between_processes_of_each_tree_is_not_compared():
    def started(run):
        return {"arguments": Arguments(given={"started": str(run.rng.random())})}

    assert one_cell(started, started).measure().outcome == "pass"
    assert one_cell({"arguments": Arguments(given={"started": "0"})}, started).measure().outcome == "no_result"


def test_inputs_may_follow_the_weights_into_another_dtype():
    wide = {"inputs": "float64[8]", "ms": 20}

    assert one_cell({"weights": "float32"}, {**wide, "weights": "float64"}).measure().outcome == "blocked"
    assert one_cell({"weights": "float32"}, {**wide, "weights": "float32"}).measure().outcome == "no_result"


@pytest.mark.parametrize("ms", [10, 20])
def test_every_report_names_what_the_head_sets_up_differently_and_the_calls_covered(ms):
    base = {**looping(), "weights": "float32", "is_random": False, "settings": {"threads": "1"}}
    head = {**looping(ms), "weights": "float64", "is_random": True, "settings": {"threads": "2"}}
    lab = one_cell(base, head).measure()
    results = Results.of(lab.comparison, tuple(lab.rounds), lab.judgement)

    for report in (markdown_report(results), html_report(results)):
        assert all(words in report for words in ("float32 → float64", "became random", "threads 1 → 2", "plain loop"))
