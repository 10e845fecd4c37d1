"""What one PR, one page and one idle sweep cost, at a tenth and at full size."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import requests

from benchmarks.load.site import Site
from drperf.bot.report.results_table import ResultsTable
from drperf.bot.web.dashboard import PAGES_AT_ONCE
from tests.fake_github import FakePull

REPEATS = 7


def report(sites: Sequence[Site]) -> None:
    print("| CPU time of the server and its git (ms) | A tenth | Full size | Ratio |\n|---|---|---|---|")
    pulls = [[stack[0] for stack in site.large.stacks if len(stack) == 1][:REPEATS] for site in sites]
    turns = [[_reconcile(site, own[turn]) for site, own in zip(sites, pulls, strict=True)] for turn in range(REPEATS)]
    for step, name in enumerate(("A push, up to its dispatch", "Its result, up to the verdict")):
        _row(name, [[costs[step] for costs in turn] for turn in turns])
    pages = [dict(_pages(site, own[0])) for site, own in zip(sites, pulls, strict=True)]
    for name in pages[0]:
        loads = [partial(_get, site, own[name]) for site, own in zip(sites, pages, strict=True)]
        _row(name, [[_cost(site, load) for site, load in zip(sites, loads, strict=True)] for _ in range(REPEATS)])
    with ThreadPoolExecutor(PAGES_AT_ONCE) as pool:
        list(pool.map(partial(_get, sites[1]), sorted([*pages[1].values()] * PAGES_AT_ONCE)))
    print(f"\nThe server's peak memory, with {PAGES_AT_ONCE} readers at once: {peak_memory(sites[1].process.pid)} MB\n")
    print("| A sweep in which nothing changed | Open PRs | Requests | Writes |\n|---|---|---|---|")
    for site in sites:
        site.run_for(600)
        site.take_requests()
        site.store.tasks.add("sweep", site.clock.now())
        site.step()
        made = [request.method for request in site.take_requests()]
        print(f"| {site.size.name} | {site.size.pulls} | {len(made)} | {len(made) - made.count('GET')} |")


def peak_memory(pid: int) -> int:
    (line,) = (line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) >> 10


def _reconcile(site: Site, pull: FakePull) -> tuple[float, float]:
    site.store.tasks.add("sweep", 0)
    site.run_for(1)
    site.large.push([pull])
    pushed = _cost(site, lambda: site.run_for(20))
    site.finish_runs(collect=False)
    judged = _cost(site, lambda: site.run_for(20))
    if pull.checks[-1].conclusion is None:
        raise RuntimeError(f"#{pull.number} got no verdict")
    return pushed, judged


def _pages(site: Site, pull: FakePull) -> Iterator[tuple[str, str]]:
    cell = site.cases[0].cell("backed", site.runner)
    yield "Open PRs", ""
    yield "Closed PRs", "?state=closed&outcome=blocked&sort=newest"
    yield "A search that finds nothing", "?state=closed&q=absent"
    yield "A PR", f"/pulls/{pull.number}"
    yield "A cell of it", f"/pulls/{pull.number}/cells/{ResultsTable.anchor(cell)}"
    yield "Two commits compared", f"/compare?left={pull.base_sha}&right={pull.head_sha}"
    yield "A year of trunk", "/trunk?days=365"
    yield "A year of one cell", f"/trunk/cell?days=365&cell={cell}"
    yield from ((name.title(), f"/{name}") for name in ("queue", "quarantine", "waivers"))
    yield "A year's record", "/record?days=365"


def _get(site: Site, page: str) -> None:
    requests.get(f"{site.url}/repos/{site.repo.full_name}{page}", timeout=120).raise_for_status()


def _cost(site: Site, action: Callable[[], None]) -> float:
    """CPU time leaves out the stand-in's own work, and a busy machine hardly moves it."""

    def used() -> float:
        # The threads' own counters are in nanoseconds, where the process's are in hundredths of a second.
        threads = Path(f"/proc/{site.process.pid}/task").glob("*/schedstat")
        times = site.process.cpu_times()
        return sum(int(t.read_text().split()[0]) for t in threads) / 1e6 + 1000 * (
            times.children_user + times.children_system
        )

    before = used()
    action()
    return used() - before


def _row(name: str, turns: Sequence[Sequence[float]]) -> None:
    small, large = map(statistics.median, zip(*turns, strict=True))
    print(f"| {name} | {small:.0f} | {large:.0f} | {large / small:.2f} |", flush=True)
