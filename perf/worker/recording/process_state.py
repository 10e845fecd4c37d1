"""Reads the switches of the whole process that can change how fast a call is."""

import faulthandler
import gc
import os
import re
import resource
import signal
import sys
import threading
import tracemalloc
import warnings
from pathlib import Path
from typing import Any

from ..internals.backend_state import native_switches
from .paths import in_tree, is_users, masked
from .watcher import mapped_files

_AN_ADDRESS = "_TORCHINDUCTOR_PYOBJECT_TENSOR_DATA_PTR"


def process_state() -> dict[str, Any]:
    cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR", "").rpartition("/")[0]
    libraries = {Path(file).name for file in mapped_files() if ".so" in file and not (cache and file.startswith(cache))}
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    return {
        "torch": native_switches(),
        "libraries": sorted(name for name in libraries if ".cpython-" not in name and ".abi3." not in name),
        "collector": [gc.isenabled(), gc.get_threshold(), gc.get_debug(), list(gc.callbacks)],
        "interpreter": [sys.getswitchinterval(), sys.gettrace(), sys.getprofile(), tracemalloc.is_tracing()],
        "warnings": sorted({each[0] for each in warnings.filters if each[1] is None and each[2] is Warning}),
        "timers": [faulthandler.is_enabled(), *(any(signal.getitimer(each)) for each in timers)],
        "scheduling": [os.getpriority(os.PRIO_PROCESS, 0), sorted(getattr(os, "sched_getaffinity", lambda _: ())(0))],
        "limits": [resource.getrlimit(each) for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA)],
    }


def changed_variables(before: dict[str, str]) -> list[tuple[str, str | None]]:
    now = dict(os.environ)
    names = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
    return [(name, masked(now[name]) if name in now else None) for name in names if name != _AN_ADDRESS]


def has_busy_thread() -> bool:
    """Whether another thread is alive that the tree may have given work. Idle pools of libraries do not count."""
    for ident, frame in sys._current_frames().items():
        if ident != threading.get_ident():
            files = []
            while frame:
                files.append(frame.f_code.co_filename)
                frame = frame.f_back  # type: ignore[assignment]
            is_known = any(re.search(r"/(tqdm|torch/_inductor)/|/concurrent/futures/", each) for each in files)
            if any(map(is_users, files)) or not (is_known or any(map(in_tree, files))):
                return True
    return False
