"""How the dashboard's pages scale with history, on simulated rounds: python -m benchmarks.dashboard_pages."""

import math
import random
import resource
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from flask import Flask

from bot.clock import Clock
from bot.config import RunnerClass
from bot.dashboard.keep import Standing, keep_names, keep_report, keep_standing
from bot.github.values import RepositoryInfo
from bot.report.pull import PullReport, Ran, Section, StackRow
from bot.report.sheet import Sheet
from bot.settings import Settings
from bot.store import Database, Records, Repositories
from bot.store.jobs import Priority
from bot.store.points import Reading
from bot.store.reports import DAY, Verdict
from bot.web.dashboard import PAGES_AT_ONCE, add_dashboard
from perf.case import Case
from perf.comparison import Comparison, Pair, Tree, Waiver
from perf.evidence import Round, Sample
from perf.job import Job
from perf.judge import judge

RUNNER = RunnerClass(name="h100")
CASES = tuple(Case(name=f"model{index}", model="m.py:model", inputs="m.py:inputs") for index in range(100))
BASE, HEAD = (Tree(tree=digit * 40, commit=digit * 40) for digit in "ab")
INFO = RepositoryInfo(id=1, full_name="a/b", html_url="", clone_url="", default_branch="main", private=False)
PAGES = (
    "",
    "?state=closed&outcome=blocked&sort=newest",
    "?state=closed&q=absent",
    "/pulls/1",
    f"/pulls/1/cells/{Sheet.anchor(CASES[0].cell('backed', RUNNER.name))}",
    f"/compare?left={BASE.commit}&right={HEAD.commit}",
    "/trunk?days=365",
    f"/trunk/cell?days=365&cell={CASES[0].cell('backed', RUNNER.name)}",
    *("/queue", "/quarantine", "/waivers", "/record?days=365"),
)


def fill(records: Records, size: int, now: float) -> None:
    """At size 10: a year of hourly runs of trunk, 2,000 open PRs, 50,000 closed ones, and 200 measured on one base."""
    dice = random.Random(0)
    pair = Pair(base=BASE.tree, head=HEAD.tree, merge_base=BASE.tree, pr=1)
    comparison = Comparison(trees=(BASE, HEAD), pairs=(pair,), cases=CASES, runner=RUNNER.name)
    small = Job(comparison=comparison.model_copy(update={"cases": ()}))
    keep_names(records, comparison)
    keep_standing(records, Standing(runners=(RUNNER.name,)))
    for work in range(200 * size):
        records.jobs.queue(str(work), small, RUNNER, Priority.AUTOMATIC, now)
    attempt = records.jobs.attempts("0")[0]
    rounds = [_round(case, str(index), (BASE.tree, HEAD.tree), 30, dice) for case in CASES for index in range(3)]
    others = (_round(c, f"o{n}", (BASE.tree, f"t{n}"), 1, dice) for n in range(20 * size) for c in CASES)
    records.rounds.add([*rounds, *others], attempt, now)
    found, ran = judge(comparison, rounds), Ran(runner=RUNNER.name, environment={}, rounds=len(rounds), seconds=1)
    section = Section(
        comparison=comparison, pair=pair, findings=found.findings, cells=found.cells, gaps=found.gaps, ran=ran
    )
    named = {"repository": INFO.full_name, "repository_url": "", "policy": "", "base": BASE, "merge_base": BASE}
    empty = PullReport.model_validate({**named, "number": 1, "head": HEAD, "stack": [StackRow(number=1, title="A")]})
    keep_report(records, empty.model_copy(update={"sections": (section,)}), now)
    for number in range(2, 5200 * size):
        at = now - dice.uniform(0, 36.5 * size * DAY)
        records.reports.put(empty.model_copy(update={"number": number}), f"Change {number}", "", at)
        if number > 200 * size:
            records.reports.close(number, at)
        if number % 10 == 0:
            records.verdicts.add(Verdict(number=number, trees="", outcome="blocked", at=at, policy=""))
            records.waivers.add(number, "w", Waiver(by="maintainer", reason="worth it"), at)
    cells = [case.cell(mode, RUNNER.name) for case in CASES for mode in case.modes]
    for run in range(1, 876 * size + 1):
        readings = {cell: Reading(round(dice.gauss(10, 0.1), 4), "ms", 1, 0, 0) for cell in cells}
        records.points.add(RUNNER.name, run, BASE, now - 3600 * (876 * size - run), {"latency": readings})


def _round(case: Case, name: str, trees: Sequence[str], turns: int, dice: random.Random) -> Round:
    samples = [
        Sample(
            tree=tree,
            mode=mode,
            shapes="verified",
            turns_ms=tuple(tuple(10 * math.exp(dice.gauss(0, 0.01)) for _ in range(3)) for _ in range(turns)),
            compile_s=20,
            memory_mb=100,
        )
        for tree in trees
        for mode in case.modes
    ]
    return Round(id=name, case=case.key, runner=RUNNER.name, cold=True, samples=tuple(samples))


def make(settings: Settings, size: int) -> None:
    database = Database(settings.database)
    database.migrate()
    with database.transaction():
        Repositories(database).register(INFO, 1, 0)
        fill(Records(database, INFO.id), size, Clock().now())
    database.close()


def site(folder: Path, size: int) -> Flask:
    settings = Settings(app_id=1, private_key="", api_url="", data=folder)
    # In another process, so that this one's memory is that of serving alone.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(make, settings, size).result()
    app = Flask(__name__)
    add_dashboard(app, Database(settings.database), Clock(), settings)
    return app


def milliseconds(app: Flask, page: str) -> float:
    """Of CPU time, which a busy machine hardly moves."""
    start = time.process_time()
    response = app.test_client().get(f"/repos/{INFO.full_name}{page}")
    if response.status_code != 200:
        raise RuntimeError(f"{page} answered {response.status}")
    return 1000 * (time.process_time() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        apps = [site(Path(scratch, str(size)), size) for size in (1, 10)]
        print("| Page | A tenth (ms) | Full size (ms) | Ratio |\n|---|---|---|---|")
        for page in PAGES:
            turns = [[milliseconds(app, page) for app in apps] for _ in range(5)]
            small, large = map(statistics.median, zip(*turns, strict=True))
            print(f"| `{page[:44] or '/'}` | {small:.1f} | {large:.1f} | {large / small:.2f} |")
        with ThreadPoolExecutor(PAGES_AT_ONCE) as pool:
            list(pool.map(lambda page: milliseconds(apps[1], page), sorted(PAGES * PAGES_AT_ONCE)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"\nPeak memory, with {PAGES_AT_ONCE} readers at once: {peak} MB")


if __name__ == "__main__":
    main()
