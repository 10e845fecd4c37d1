"""The oracle itself, against a check that passes everything. No server runs."""

import random

import pytest

from tests.chaos.invariants import Audit
from tests.chaos.landings import GRACE_SECONDS
from tests.chaos.machines import Machines
from tests.chaos.people import People
from tests.chaos.story import Story
from tests.e2e.simulation import FastClock
from tests.fake_github import FakeGitHub

SWEEP_SECONDS = 300


@pytest.fixture
def people(tmp_path):
    clock = FastClock()
    with FakeGitHub(tmp_path / "github", clock=clock.now) as github:
        yield People(github, Story(clock), random.Random(0))


def passed(people, kind):
    pull = people.open_pull(people.change(kind, "encoder"), draft=False)
    people.repo.add_check(pull.head_sha, "Dr. Perf", "success")
    return pull


def harm(people):
    return list(Audit(people, Machines(people, people.story, people.dice)).merges_do_no_harm())


@pytest.mark.parametrize(
    ("kind", "count"), [("slows", 1), ("breaks", 1), ("slightly slows", 0), ("speeds up", 0), ("is harmless", 0)]
)
def test_it_objects_to_a_merge_that_breaks_trunk_or_slows_it_much(people, kind, count):
    people.maintainers.merge(passed(people, kind), "squash")

    assert len(harm(people)) == count


def test_it_adds_up_a_merge_group(people):
    for _ in range(3):
        passed(people, "slightly slows")
    people.maintainers.enqueue()
    people.repo.add_check(people.repo.queue[-1].sha, "Dr. Perf", "success")
    people.maintainers.work_the_queue()

    (wrong,) = harm(people)
    assert "the group's check let #1 #2 #3 slow encoder" in wrong


def test_it_excuses_a_pass_only_until_the_bot_could_have_withdrawn_it(people):
    landings, clock = people.landings, people.story.clock
    pull = passed(people, "slows")
    people.maintainers.edit_policy(0.04)
    found = []
    for seconds in (0, SWEEP_SECONDS + 1, GRACE_SECONDS):  # no webhook arrives
        clock.sleep(seconds)
        landings.bot_has_worked(clock.now(), SWEEP_SECONDS)
        landings.note_what_could_merge([pull])
        found.append(len(harm(people)))

    assert found == [0, 0, 1]
