import json
import random

import pytest

from drperf.bot.model.config import RunnerClass
from drperf.bot.runners.actions_shards import balance, dispatches, shard_job
from drperf.bot.runners.interface import RunnerError, Submission
from drperf.perf.judge import next_orders, noise_outside
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, History, Noise, Pair, Tree
from drperf.perf.model.evidence import Round, Sample
from drperf.perf.model.job import Job

TREES = tuple(Tree(tree=name * 40, commit=name.upper() * 40) for name in "abc")


def case(name, **fields):
    return Case(name=name, model="cases.py:model", inputs="cases.py:inputs", **fields)


def ticket(cases, shards, rounds_each=0, added=(), **fields):
    dice = random.Random(0)
    base, lower, upper = (tree.tree for tree in TREES)
    pairs = (Pair(base=base, head=lower, merge_base=base), Pair(base=lower, head=upper, merge_base=base, added=added))
    rounds = tuple(
        Round(
            id=dice.randbytes(16).hex(),
            case=each.key,
            runner="h100",
            samples=tuple(
                Sample(tree=tree.tree, mode=mode, turns_ms=tuple((1 + dice.random(),) for _ in range(5)))
                for tree in TREES
                for mode in each.modes
            ),
        )
        for each in cases
        for _ in range(rounds_each)
    )
    job = Job(comparison=Comparison(trees=TREES, pairs=pairs, cases=cases, runner="h100"), rounds=rounds)
    return Submission("key", job, RunnerClass(name="h100", kind="actions", shards=shards), 0, **fields)


def jobs_of(runs):
    return [Job.unpack(packed) for inputs in runs for packed in json.loads(inputs["jobs"]).values()]


def test_shards_are_balanced_by_past_durations():
    assert balance("abcd", {"a": 10, "b": 30, "c": 10, "d": 10}, 2) == [["b"], ["a", "c", "d"]]
    assert balance("abcd", {}, 2) == [["a", "c"], ["b", "d"]]
    assert balance("ab", {"a": 0, "b": 0}, 8) == [["a"], ["b"]]


def test_a_shard_holds_every_tree_of_its_cases_and_counts_the_whole_comparisons_cells():
    cases, added = (case("a"), case("b"), case("settled")), case("new")
    unsettled = (cases[0].key, cases[1].key, added.key)
    jobs = jobs_of(dispatches(ticket(cases, 4, rounds_each=1, added=(added,), unsettled=unsettled)))

    assert [[each.name for each in job.comparison.every_case.values()] for job in jobs] == [["a"], ["b"], ["new"]]
    assert {(job.comparison.trees, job.comparison.cells) for job in jobs} == {(TREES, 6)}
    assert [[taken.case for taken in job.rounds] for job in jobs] == [[cases[0].key], [cases[1].key], []]


def test_what_does_not_fit_one_dispatch_goes_in_several_and_nothing_is_lost():
    whole = ticket(tuple(case(f"case{index}") for index in range(150)), 1, rounds_each=8)
    runs = dispatches(whole)

    assert len({inputs["id"] for inputs in runs}) == len(runs) > 1
    assert all(len(json.dumps(inputs)) <= 65_535 for inputs in runs)
    assert sorted(r.id for job in jobs_of(runs) for r in job.rounds) == sorted(r.id for r in whole.job.rounds)


def test_one_case_with_too_many_rounds_travels_with_fewer():
    (job,) = jobs_of(dispatches(ticket((case("a"),), 1, rounds_each=1000)))
    assert 0 < len(job.rounds) < 1000


def test_a_case_that_can_never_fit_is_named():
    with pytest.raises(RunnerError, match="`huge` is too large"):
        dispatches(ticket((case("huge", args={"text": random.Random(0).randbytes(70_000).hex()}),), 1))


@pytest.mark.parametrize("seed", range(10))
def test_a_shard_wants_just_the_rounds_that_the_whole_does(seed):
    """Or each retry would end with no new round, until the PR had no result."""
    dice, cases = random.Random(seed), tuple(case(f"model{n}") for n in range(12))
    whole = ticket(cases, shards=1).job.comparison
    known = History(noise={"latency": Noise(sd=0.012, df=10)})
    whole = whole.model_copy(update={"history": {c.cell(mode, "h100"): known for c in cases for mode in c.modes}})

    def sample(tree, mode, sd):
        return Sample(tree=tree.tree, mode=mode, shapes="verified", turns_ms=((dice.lognormvariate(0, sd),),))

    rounds = [
        Round(id=f"{c.key}{n}", case=c.key, runner="h100", samples=[sample(t, m, sd) for t in TREES for m in c.modes])
        for c, sd in zip(cases, [0.2, *[0.014] * 11], strict=True)
        for n in range(dice.randint(1, 6))
    ]
    job, lent_to = Job(comparison=whole, rounds=rounds), noise_outside(whole, rounds)
    shards = (Job.unpack(shard_job(job, {c.key}, lent_to({c.key})).pack()) for c in cases)
    wanted = next_orders(whole, rounds)
    apart = [order for job in shards for order in next_orders(job.comparison, job.rounds)]
    first, second = ({o.case.key: o.model_dump(exclude={"suspicion"}) for o in orders} for orders in (apart, wanted))
    assert wanted and first == second
