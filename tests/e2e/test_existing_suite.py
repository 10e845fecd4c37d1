"""A real pytest-benchmark suite, unchanged, under `run`, `compare` and the bot."""

import re
import shlex
import time

import pytest

from drperf.bot.runners.kinds import RUNNERS
from drperf.perf.config import CONFIG_PATH
from tests.bot.cli.project import Project as Checkout
from tests.e2e.world import Project

PARSE, RENDER = (f"benchmarks[bench/test_speed.py::test_{name}]" for name in ("parse", "render"))
# The suite's clock is the work that the library counts, so that no verdict depends on the machine.
SUITE = {
    CONFIG_PATH: """
auto: {trunk: false}
cases:
  - name: benchmarks
    command: 'python -m pytest -p pytest_benchmark.plugin bench --benchmark-json "$DRPERF_OUTPUT"'
    env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1"}
""",
    "bench/test_speed.py": """
import library
import pytest

pytestmark = pytest.mark.benchmark(timer=library.clock)

def test_parse(benchmark):
    benchmark.pedantic(library.work, (library.PARSE_MS,), rounds=5)

def test_render(benchmark):
    benchmark.pedantic(library.work, (4,), rounds=5)
""",
}


@pytest.fixture(autouse=True)
def outside_xdist(monkeypatch):
    """pytest-benchmark times nothing where it sees this."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)


def library(parse_ms):
    lines = ["spent = [0.0]", "def work(ms): spent[0] += ms / 1000", "def clock(): work(1e-6); return spent[0]"]
    return {"src/library.py": "\n".join([f"PARSE_MS = {parse_ms}", *lines, ""])}


def test_run_shows_each_benchmark_and_compare_blocks_a_slower_one(tmp_path):
    checkout = Checkout(tmp_path)
    checkout.commit("Add a suite", SUITE | library(2))
    ran = checkout.drperf("run", "--device", "cpu")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    timed = {cell["case"]: round(cell["latency_ms"], 3) for cell in checkout.results["cells"] if cell["latency_ms"]}
    assert timed == {PARSE: 2, RENDER: 4}
    assert PARSE in ran.stdout

    checkout.write(library(5))
    before = checkout.files()
    compared = checkout.drperf("compare", "--device", "cpu")
    assert compared.returncode == 1, compared.stdout + compared.stderr
    assert [finding["case"] for finding in checkout.results["findings"] if finding["blocks"]] == [PARSE]
    assert checkout.files() == before


def test_a_slower_benchmark_gets_the_comment_the_gate_and_a_command_that_reproduces_it(bot, tmp_path):
    bot.restart(runners=RUNNERS)
    project = Project(bot, SUITE | library(2))
    pull = project.open_pull(library(5))
    deadline = time.monotonic() + 300
    while not (pull.checks and pull.check != "pending") and time.monotonic() < deadline:
        bot.run_for(1)
        time.sleep(0.2)

    assert (pull.check, pull.findings) == ("failure", {(PARSE, "latency", "real")})
    assert "test_parse" in pull.comment and "150.0% slower" in pull.comment
    assert not bot.gate(pull).may_land

    checkout = Checkout(tmp_path)
    checkout.git("fetch", "--quiet", str(project.repo.bare.path), "refs/heads/*:refs/remotes/origin/*")
    line = re.search(r"drperf compare [0-9a-f]{12}[^`\n]*", pull.comment)[0]
    again = checkout.drperf(*shlex.split(line)[1:], "--device", "cpu")
    assert again.returncode == 1, again.stdout + again.stderr
    assert [finding["case"] for finding in checkout.results["findings"] if finding["blocks"]] == [PARSE]

    pull.command(f"@bot waive {PARSE} --reason it validates its input now")
    assert (pull.check, bot.gate(pull).may_land) == ("success", True)
