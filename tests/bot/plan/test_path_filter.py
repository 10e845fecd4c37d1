"""The path filter saves runs. It never hides what a run has found."""

import pytest
import yaml

from drperf.perf.config import CONFIG_PATH
from tests.bot.plan.stacks import INHERITED, PR, REAL, Repo, asking, cancelling, pushing
from tests.e2e.world import config, edit_docs, harmless, slow_down

# The simulated effects lie outside the filter.
UNNOTICED = PR(slow_down("encoder", by=0.10, name="speed"))


@pytest.fixture
def repo():
    return Repo(config(auto={"paths": ["src/"]}))


@pytest.mark.parametrize("paths", [["src/"], ["src/**"], ["./src/"], ["!docs/"], ["*", "!*.md"]], ids=str)
def test_only_a_pr_that_touches_a_measured_path_is_run(paths):
    repo = Repo(config(auto={"paths": paths}))
    (docs,), (code,) = repo.settle(PR(edit_docs())), repo.settle(PR(harmless()), first=2)

    assert (docs.outcome, docs.notices) == ("pass", {"filtered"})
    assert [started.trees for started in repo.started] == [{code.report.base.tree, code.report.head.tree}]


@pytest.mark.parametrize("on_the_entry", [False, True])
@pytest.mark.parametrize(
    "keys", [{"reset": "own.py:reset"}, {"accuracy": {"reference": "own.py:exact"}}, {"backend": "./own.py:build"}]
)
def test_every_file_that_a_case_names_counts(keys, on_the_entry):
    entry = {"name": "encoder", "model": "cases.py:model", "inputs": "cases.py:inputs", "sizes": {"batch": 8}}
    policy = {"cases": [entry | keys]} if on_the_entry else {"cases": [entry], **keys}
    repo = Repo({CONFIG_PATH: yaml.safe_dump({**policy, "auto": {"paths": ["src/"]}})})
    assert [len(repo.plan(PR({name: "# changed\n"})).wanted) for name in ("own.py", "other.py")] == [1, 0]


@pytest.mark.parametrize("options", ["", "--only encoder", "--modes unbacked", "--runner local"])
def test_a_commanded_runs_finding_blocks_and_outlasts_a_cancel(repo, options):
    assert repo.settle(UNNOTICED).outcomes == ["pass"]

    (pull,) = repo.settle(asking(UNNOTICED, options))
    assert (pull.outcome, pull.findings) == ("blocked", REAL) and "auto.paths" in pull.comment

    planned = repo.settle(cancelling(UNNOTICED))
    assert (planned.outcomes, planned[0].findings, planned.gate.may_land) == (["blocked"], REAL, False)


def test_a_finding_of_a_run_that_only_informs_leaves_the_filter_in_place(repo):
    planned = repo.settle(asking(UNNOTICED, "--training"))
    assert (planned.outcomes, repo.filter_overrides) == (["pass"], set())


def test_a_strangers_push_after_a_finding_waits_for_approval(repo):
    pr = PR(UNNOTICED.files, trusted=False, asked=["--only encoder"])
    assert repo.settle(pr).outcomes == ["blocked"]
    assert (repo.settle(pushing(pr, edit_docs())).outcomes, len(repo.started)) == (["pending"], 1)


def test_another_pr_with_the_same_trees_is_blocked_too(repo):
    repo.settle(asking(UNNOTICED, "--only encoder"))
    assert repo.settle(UNNOTICED, first=2).outcomes == ["blocked"]


def test_a_cancel_does_not_turn_a_missing_result_into_a_pass(repo):
    assert repo.settle(asking(UNNOTICED, ""), dying=True).outcomes == ["no_result"]
    assert repo.settle(cancelling(UNNOTICED), dying=True).outcomes == ["pending"]


def test_a_narrow_run_that_finds_nothing_is_shown_and_starts_no_other(repo):
    (pull,) = repo.settle(asking(UNNOTICED, "--only decoder"))
    assert pull.outcome == "pass" and "--only decoder" in pull.comment
    assert (repo.settle(pushing(UNNOTICED, edit_docs())).outcomes, len(repo.started)) == (["pass"], 1)


def test_a_docs_only_pr_inherits_the_regression_under_it():
    repo = Repo(config(auto={"paths": ["effects/", "src/**"]}))
    planned = repo.settle(PR(slow_down("encoder", by=0.10)), PR(edit_docs()))
    docs = planned[1]

    assert docs.findings >= INHERITED and docs.outcome == "blocked"
    assert docs.report.head.tree not in repo.started[0].trees
    assert planned.gate.exit_status == 1


def test_a_docs_only_pr_shares_the_missing_result_under_it(repo):
    assert repo.settle(PR(harmless()), PR(edit_docs()), dying=True).outcomes == ["no_result", "no_result"]
