"""The environment variables that a worker starts with."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

_SECRET_NAME = re.compile(
    r"^(DRPERF|ACTIONS)_|^GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)$|^GIT_CONFIG_|SECRET|PASSW|PASSPHRASE|CREDENTIAL"
    r"|ASKPASS|(TOKEN|KEY)S?(_|$|\d)|(^|_)(AUTH|AUTHORIZATION|OAUTH|COOKIE|PAT|PASS|PEM|JWT|DSN|NETRC|WEBHOOK)(_|$)",
    re.I,
)
_SECRET_VALUE = re.compile(r"://[^/\s]+@|PRIVATE KEY-----|\b(gh[pousr]_|github_pat_)\w{20}")


def user_cache() -> Path:
    """What is kept between runs: device locks, and the toolchain's probes and headers."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "drperf"


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not _SECRET_NAME.search(name) and not _SECRET_VALUE.search(value)
    }


def toolchains() -> Path:
    return user_cache() / "toolchains"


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


def worker_environment(
    own: Mapping[str, str], cache: Path, scratch: Path, threads: int, compile_threads: int
) -> dict[str, str]:
    """The case's `own` variables win, except over the folders that keep seats apart."""
    thread_count = own.get("OMP_NUM_THREADS", str(threads))
    return {
        **without_credentials(os.environ),
        "OMP_NUM_THREADS": thread_count,
        "MKL_NUM_THREADS": thread_count,
        "OPENBLAS_NUM_THREADS": thread_count,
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
