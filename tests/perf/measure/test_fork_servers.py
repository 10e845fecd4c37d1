import pytest

from drperf.perf.measure.worker_client import WorkerStep, working_seconds
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from tests.perf.measure.trees import make_case, runner_in, write_tree

pytestmark = pytest.mark.slow

REPORTS = """
import os, psutil, sympy, unittest
parent = psutil.Process().parent().ppid()
raise unittest.SkipTest(f"{parent} {os.environ['TMPDIR']} {os.getcwd()} {getattr(sympy, 'MINE', False)}")
"""


def reports(runner, *trees, fresh=False):
    order = RoundSpec(
        case=make_case(), workers=tuple(WorkerSpec(tree=tree, mode="backed") for tree in trees), fresh=fresh
    )
    return [sample.fault.message.split() for sample in runner.take(order).samples]


def test_screening_shares_a_fork_server_and_each_confirming_round_has_a_new_one(tmp_path):
    write_tree(tmp_path / "base", REPORTS)
    write_tree(tmp_path / "head", REPORTS)
    with runner_in(tmp_path) as runner:
        rounds = [reports(runner, "base", "head", fresh=fresh) for fresh in (False, False, True, True)]

    parents = [{parent for parent, *_ in workers} for workers in rounds]
    assert parents[0] == parents[1] and all(len(each) == 1 for each in parents)
    assert len(parents[1] | parents[2] | parents[3]) == 3
    assert len({scratch for workers in rounds for _, scratch, _, _ in workers}) == 8
    assert [folder for _, _, folder, _ in rounds[0]] == [str(tmp_path / "base"), str(tmp_path / "head")]


def test_a_tree_that_has_a_module_which_torch_imports_gets_its_own(tmp_path):
    write_tree(tmp_path / "base", REPORTS)
    write_tree(tmp_path / "head", REPORTS)
    (tmp_path / "head/sympy.py").write_text(
        "import importlib, os, sys\n"
        "del sys.modules['sympy']\n"
        "sys.path.append(sys.path.pop(sys.path.index(os.path.dirname(__file__))))\n"
        "importlib.import_module('sympy').MINE = True\n"
    )
    with runner_in(tmp_path) as runner:
        assert [mine for *_, mine in reports(runner, "base", "head")] == ["False", "True"]


def test_a_worker_that_kills_its_fork_server_costs_no_later_round(tmp_path):
    write_tree(tmp_path / "base", REPORTS)
    write_tree(tmp_path / "head", "import os, psutil\npsutil.Process().parent().parent().kill()\nos._exit(1)")
    with runner_in(tmp_path) as runner:
        taken = runner.take(RoundSpec(case=make_case(), workers=(WorkerSpec(tree="head", mode="backed"),)))
        assert taken.samples[0].status == "crash"
        assert reports(runner, "base")[0][2] == str(tmp_path / "base")


def test_kept_caches_make_a_later_run_warm(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_tree(tmp_path / "tree", REPORTS)
    order = RoundSpec(case=make_case(), workers=(WorkerSpec(tree="tree", mode="eager"),))
    colds = []
    for kept in (tmp_path, tmp_path, None):
        with runner_in(tmp_path, keep_caches_for=kept) as runner:
            colds.append(runner.take(order).cold)

    assert colds == [True, False, True]
    assert list(tmp_path.glob("cache/drperf/kept/compiled-*"))
    monkeypatch.setattr("drperf.perf.environments.cache.KEPT_DAYS", 0)
    with runner_in(tmp_path):
        pass
    assert not list(tmp_path.glob("cache/drperf/kept/*"))


def test_workers_that_overlap_share_the_wall_time():
    assert working_seconds([WorkerStep(0, 4, 4), WorkerStep(2, 4, 0), WorkerStep(10, 12, 1)]) == pytest.approx(
        2 + 1 + 1
    )
