"""A worker's environment variables and private folders."""

import os
from collections.abc import Mapping
from pathlib import Path

from drperf.perf.environments.cache import cache_root
from drperf.perf.environments.site import Site
from drperf.perf.processes.credentials import without_credentials
from drperf.perf.processes.space import Space


def private_folders(cache: Path, scratch: Path) -> dict[str, str]:
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        "TRITON_CACHE_DIR": str(cache / "triton"),
        "TORCH_EXTENSIONS_DIR": str(cache / "extensions"),
        "TORCH_COMPILE_DEBUG_DIR": str(scratch / "debug"),
        "TMPDIR": str(scratch),
    }


# The variables that a forked worker does not inherit from its fork server.
PER_WORKER_VARIABLES = (*private_folders(Path(), Path()), "TORCHINDUCTOR_COMPILE_THREADS")


def toolchain_folder(site: Site) -> Path:
    """Where workers keep Inductor's probes and precompiled header. The trees of an isolated job share none."""
    return site.private or cache_root()


def space_of(site: Site, environment: Mapping[str, str]) -> Space:
    if site.private:
        return Space(site.grants.write)
    private = [Path(environment[name]) for name in private_folders(Path(), Path()) if name in environment]
    return Space([*private, site.folder]) if site.is_disposable else Space(private, [site.folder])


def thread_variables(count: str | None) -> dict[str, str]:
    """Sets the thread count of every math library, since each one's own variable overrides OpenMP's."""
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), count) if count else {}


def worker_environment(
    own: Mapping[str, str], cache: Path, scratch: Path, threads: int, compile_threads: int
) -> dict[str, str]:
    """A worker's variables. The case's `own` override the defaults, but never the private folders."""
    return {
        **without_credentials(os.environ),
        **thread_variables(own.get("OMP_NUM_THREADS", str(threads))),
        "TORCHINDUCTOR_COMPILE_THREADS": str(compile_threads),
        "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE": "0",
        "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE": "0",
        "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE": "0",
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        **own,
        "PYTHONDONTWRITEBYTECODE": "1",
        **private_folders(cache, scratch),
    }
