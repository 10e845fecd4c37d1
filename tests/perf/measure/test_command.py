import os
import random
import sys

import psutil
import pytest

from drperf.perf.environments.site import Site
from drperf.perf.judge.command_cases import FAILED
from drperf.perf.measure.command import command_samples
from drperf.perf.model.case import Case
from drperf.perf.model.evidence import RoundSpec, WorkerSpec

pytestmark = pytest.mark.slow

WRITE = 'printf "name,abs_latency\\na,2.5\\nb,0\\n" > "$DRPERF_OUTPUT"'


@pytest.fixture
def take(tmp_path):
    def take(command, trees=("t",), seed=0, **fields):
        for name in (*trees, "scratch"):
            (tmp_path / name).mkdir(exist_ok=True)
        case = Case(name="suite", command=command, modes=["eager"], **fields)
        order = RoundSpec(case=case, workers=[WorkerSpec(tree=tree, mode="eager") for tree in trees])
        sites = [Site.in_place(sys.executable, tmp_path / tree) for tree in trees]
        environment = {"PATH": os.defpath, "TMPDIR": str(tmp_path / "scratch")}
        samples = command_samples(order, sites, [environment] * len(trees), random.Random(seed))
        assert not list((tmp_path / "scratch").iterdir())
        return samples if len(trees) > 1 else samples[0]

    return take


def test_it_runs_in_the_tree_with_its_python_and_writes_nothing_there(take, tmp_path):
    (tmp_path / "t/src").mkdir(parents=True)
    (tmp_path / "t/src/mine.py").write_text(
        f"import sys; assert (sys.prefix, sys.stdin.read()) == ({sys.prefix!r}, '')"
    )
    sample = take(f"python -c 'import mine' && test -d src && {WRITE}")
    assert (sample.status, sample.benchmarks_ms) == ("ok", {"a": (2.5,), "b": FAILED})
    assert [path.name for path in (tmp_path / "t").rglob("*")] == ["src", "mine.py"]


def test_either_side_may_go_first(take, tmp_path):
    for seed in range(6):
        samples = take(f'basename "$PWD" >> ../order; {WRITE}', ("x", "y"), seed)
        assert [sample.tree for sample in samples] == ["x", "y"]
    assert set((tmp_path / "order").read_text().split()[::2]) == {"x", "y"}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("true", "error", "wrote no result file"),
        ('mkfifo "$DRPERF_OUTPUT"', "error", "wrote no result file"),
        ('echo "{" > "$DRPERF_OUTPUT"', "error", "$DRPERF_OUTPUT: is not valid JSON"),
        ('echo a,compile_time_instruction_count,5 > "$DRPERF_OUTPUT"', "error", "has no latency"),
        ('(echo name,abs_latency; seq -f "n%g,1" 2001) > "$DRPERF_OUTPUT"', "error", "over 2,000 benchmarks"),
        ("kill -s KILL $$", "crash", "killed by SIGKILL"),
    ],
)
def test_each_way_to_fail_is_named(take, command, status, message):
    sample = take(command)
    assert (sample.status, sample.benchmarks_ms) == (status, {})
    assert message in sample.fault.message


def test_a_failing_command_keeps_its_timings_and_the_end_of_its_output(take):
    sample = take(f"{WRITE}; seq 500000; exit 1")
    assert (sample.status, sample.benchmarks_ms["a"]) == ("error", (2.5,))
    assert sample.fault.log.endswith("500000") and len(sample.fault.log) <= 8000


@pytest.mark.parametrize(("ending", "timeout", "status"), [(WRITE, 600, "ok"), ("wait", 2, "timeout")])
def test_no_process_is_left_behind(take, tmp_path, ending, timeout, status):
    escape = "env -i setsid sh -c 'echo $$ > ../escaped; exec sleep 600' & until test -s ../escaped; do :; done"
    assert take(f"sleep 600 & echo $! > ../child; {escape}; {ending}", timeout=timeout).status == status
    for name in ("child", "escaped"):
        pid = int((tmp_path / name).read_text())
        assert not psutil.pid_exists(pid)
