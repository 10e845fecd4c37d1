"""The environment variables that a worker starts with, and the folders that they give it."""

import os
from collections.abc import Mapping
from pathlib import Path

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


# What a forked worker does not take from its parent.
SEATS_OWN = (*private_folders(Path(), Path()), "TORCHINDUCTOR_COMPILE_THREADS")


def space_of(site: Site, environment: Mapping[str, str]) -> Space:
    private = [Path(environment[name]) for name in private_folders(Path(), Path()) if name in environment]
    return Space([*private, site.folder]) if site.is_disposable else Space(private, [site.folder])


def thread_variables(count: str | None) -> dict[str, str]:
    """Each math library's own variable would win over OpenMP's, so all get the same count."""
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), count) if count else {}


def worker_environment(
    own: Mapping[str, str], cache: Path, scratch: Path, threads: int, compile_threads: int
) -> dict[str, str]:
    """The case's `own` variables win, except over the folders that keep seats apart."""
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
