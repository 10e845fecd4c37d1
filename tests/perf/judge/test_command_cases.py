import math

import pytest

from drperf.perf.judge import judge, judgement
from drperf.perf.judge.command_cases import FAILED
from drperf.perf.judge.compact import compact
from drperf.perf.judge.history import history_of
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Quarantine, Waiver
from drperf.perf.model.evidence import Sample
from tests.perf.judge.lab import CRASH, Lab, case, fails

SUITE = Case(name="suite", command="bench", modes=["eager"], metrics=["latency"])
EXITS = fails("The command exited with status 1", cause="run")


class Suite(Lab):
    """A tree gives milliseconds by benchmark, and with `status` and `fault` how the command ends."""

    def __init__(self, *trees, **settings):
        super().__init__(*trees, **{"cases": [SUITE], **settings})

    def _sample(self, case, seat, drift):
        tree, key = self.trees[seat.tree], (seat.tree, case.name, seat.mode)
        given = dict(tree(self.runs[key], self.rng) if callable(tree) else tree)
        self.runs[key] += 1
        ending = {field: given.pop(field) for field in ("status", "fault") if field in given}
        timed = {name: ms if isinstance(ms, tuple) else self._values(ms * drift) for name, ms in given.items()}
        return Sample(tree=seat.tree, mode=seat.mode, benchmarks_ms=timed, **ending)

    def _values(self, ms):
        return [ms * math.exp(self.rng.gauss(0, self.noise)) for _ in range(3)]


BASE = {"a": 1, "b": 20}


def test_each_benchmark_is_a_cell_and_only_a_suspect_costs_more_rounds():
    quiet, slow = Suite(BASE, BASE).measure(), Suite(BASE, {"a": 1.1, "b": 20}).measure()
    assert (quiet.outcome, quiet.notable(), len(quiet.rounds)) == ("pass", {}, 2)
    assert (slow.notable(), len(slow.rounds)) == ({"suite[a] eager latency": "real"}, 6)
    assert slow.finding("latency", "eager", case="suite[a]").change == pytest.approx(0.1, abs=0.01)
    assert all(order.case == SUITE for order in slow.orders)


def test_an_added_name_is_new_and_a_lost_one_blocks():
    assert Suite(BASE, {"a": 1, "c": 5}).measure().notable() == {
        "suite[b] eager status": "real",
        "suite[c] eager status": "new",
    }


def test_a_failing_command_is_one_finding():
    assert Suite(BASE, EXITS).measure().notable() == {"suite eager status": "real"}
    assert Suite(EXITS, BASE).measure().notable() == {"suite eager status": "improved"}
    assert Suite(EXITS, EXITS).measure().outcome == "no_result"
    assert Suite(BASE, lambda n, _: BASE if n else CRASH).measure().notable() == {"suite eager status": "flaky"}


def test_a_test_that_fails_on_trunk_hides_no_other_change():
    assert Suite(BASE | EXITS, {"a": 1.5} | EXITS).measure().notable() == {
        "suite eager status": "broken_trunk",
        "suite[a] eager latency": "real",
        "suite[b] eager status": "real",
    }


def test_passes_failures_and_impossible_timings_in_the_file():
    assert Suite({"a": ()}, {"a": ()}).measure().outcome == "pass"
    assert Suite({"a": ()}, {"a": FAILED}).measure().notable() == {"suite[a] eager status": "real"}
    assert Suite({"a": FAILED}, {"a": FAILED}).measure().outcome == "no_result"
    assert Suite(BASE, BASE | {"a": (1, math.nan, 1)}).measure().notable() == {"suite[a] eager latency": "no_result"}


def test_a_stack_blames_the_right_pr_and_adds_up_small_changes():
    lab = Suite(BASE, {"a": 1.2, "b": 20.4}, {"a": 1.2, "b": 20.8, "c": 1}, noise=0.001).measure()
    assert lab.notable(1) == {"suite[a] eager latency": "real"}
    assert lab.notable(2) == {
        "suite[a] eager latency": "inherited",
        "suite[b] eager latency": "real",
        "suite[c] eager status": "new",
    }


@pytest.mark.parametrize(("named", "b"), [("suite[a]", "real"), ("suite", None)])
def test_waivers_and_quarantine_name_one_benchmark_or_the_whole_command(named, b):
    slow = {"a": 1.06, "b": 21.2}
    waived = Suite(BASE, slow, pairs={1: {"waivers": [Waiver(by="m", reason="known", case=named, size=0.06)]}})
    unstable = Suite(BASE, slow, quarantine=[Quarantine(case=named, reason="noisy")])
    for lab, verdict in ((waived, "waived"), (unstable, "unstable")):
        assert lab.measure().notable() == {"suite[a] eager latency": verdict, "suite[b] eager latency": b or verdict}


def test_trunks_history_quarantines_only_the_noisy_benchmark():
    def erratic(_, rng):
        return {"a": math.exp(rng.gauss(0, 0.1)), "b": 20}

    history = history_of([SUITE], "lab", Suite(erratic, erratic).measure(at_least=20, at_most=20).rounds)
    assert [cell.partition("/")[0] for cell, known in history.items() if known.unstable] == ["suite[a]"]
    assert Suite(BASE, {"a": 1.1, "b": 20}, history=history).measure().notable() == {"suite[a] eager latency": "real"}


@pytest.mark.parametrize(("base_varies", "verdict"), [(True, "unstable"), (False, "no_result")])
def test_a_benchmarks_noise_is_excused_only_where_the_base_has_it_too(base_varies, verdict):
    def erratic(values):
        return lambda number, _: {"a": values[number % len(values)], "b": 20}

    lab = Suite(erratic([1, 0.7, 1.4]) if base_varies else BASE, erratic([1.4, 0.7])).measure()

    assert lab.notable() == {"suite[a] eager latency": verdict}


def test_compact_rounds_give_the_same_findings():
    lab = Suite(BASE | {"c": 1}, {"a": 1.1, "b": (1, -1, 1), "d": ()}).measure()
    small = [compact(taken) for taken in lab.rounds]
    assert judge(lab.comparison, small).findings == lab.judgement.findings
    assert len(small[0].samples[0].benchmarks_ms["a"]) == 1


def test_one_tree_alone_and_an_added_command():
    alone = Suite(BASE).measure()
    assert (alone.outcome, alone.notable()) == ("pass", {})
    assert [cell.case for cell in alone.judgement.cells if cell.latency_ms] == ["suite[a]", "suite[b]"]
    assert {(cell.backend, cell.speedup) for cell in alone.judgement.cells} == {("command", None)}
    added = Suite(BASE, BASE, cases=[SUITE.changed(name="old")], pairs={1: {"added": [SUITE]}}).measure()
    assert added.notable() == {f"{name} eager status": "new" for name in ("suite", "suite[a]", "suite[b]")}


def test_all_tests_of_a_pair_share_one_error_rate(monkeypatch):
    asked = {}
    drafts = judgement.own_findings
    monkeypatch.setattr(judgement, "own_findings", lambda q: asked.update({q.case.name: q}) or drafts(q))
    models = [case(), case("kernel", metrics=["latency", "compile_time", "memory", "call_overhead"])]
    lab = Suite(*[{str(n): 1 for n in range(50)}] * 2).measure()
    judge(lab.comparison.model_copy(update={"cases": (*models, SUITE)}), lab.rounds)

    assert (asked["encoder"].tests, asked["kernel"].tests, asked["suite[0]"].tests) == (18, 23, 250)
