import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from drperf.perf.environments.cache import KEPT_DAYS, Cache
from drperf.perf.errors import InputError


def kilobyte(folder):
    (folder / "file").write_bytes(bytes(1000))


def age(folder, days):
    os.utime(folder.with_suffix(".ready"), (time.time() - days * 86400,) * 2)


def test_concurrent_runs_make_an_entry_once_and_use_it_together(cache):
    made, together = [], threading.Barrier(4, timeout=60)

    def use(_):
        with Cache(cache) as kept:
            together.wait()
            folder = kept.entry("build", "key", lambda folder: (made.append(folder), kilobyte(folder)))
            together.wait()
            return (folder / "file").stat().st_size

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(4))) == [1000] * 4
    assert len(made) == 1


def test_what_a_killed_run_left_is_never_used(cache):
    code = f"""
import os, pathlib
from drperf.perf.environments.cache import Cache
kept = Cache(pathlib.Path({str(cache)!r}))
kept.scratch()
kept.entry("build", "key", lambda folder: ((folder / "half").touch(), os._exit(9)))
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    with Cache(cache) as kept:
        assert [file.name for file in kept.entry("build", "key", kilobyte).iterdir()] == ["file"]
    assert not list(cache.glob("scratch*"))


def test_pruning_takes_the_old_and_the_least_recently_used_but_nothing_in_use(cache, monkeypatch):
    with Cache(cache) as kept:
        folders = {days: kept.entry("build", days, kilobyte) for days in (1, 2, 3, 4, KEPT_DAYS + 1)}
    with Cache(cache) as running:
        running.entry("build", 4, kilobyte)
        for days, folder in folders.items():
            age(folder, days)
        Cache(cache).prune()
        assert [days for days, folder in folders.items() if folder.exists()] == [1, 2, 3, 4]
        monkeypatch.setenv("DRPERF_CACHE_GB", "0.000002")
        Cache(cache).prune()
        assert [days for days, folder in folders.items() if folder.exists()] == [1, 2, 4]


def test_a_bad_limit_is_named(cache, monkeypatch):
    monkeypatch.setenv("DRPERF_CACHE_GB", "plenty")
    with pytest.raises(InputError, match="DRPERF_CACHE_GB: 'plenty'"):
        Cache(cache)
