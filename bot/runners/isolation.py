"""Decides what the local runner's jobs see of the server's machine, and checks that bubblewrap works there."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import drperf.perf
from drperf.perf.environments.cache import user_cache
from drperf.perf.environments.interpreters import interpreter
from drperf.perf.errors import InputError
from drperf.perf.processes.credentials import is_credential_file, without_credentials
from drperf.perf.processes.sandbox import Grants, Isolation

HOW_TO_ISOLATE = (
    "On Linux, install bubblewrap (apt install bubblewrap) and allow it user namespaces. To give PR code the "
    "server's own access instead, start the server with --no-isolation."
)
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys", "/nix/store", "/opt/rocm")
# Not all of /etc, which holds services' secrets.
_ETC = (
    *("alternatives", "ld.so.*", "python3*", "fonts", "localtime", "os-release", "mime.types", "passwd", "group"),
    *("hosts", "host.conf", "resolv.conf", "nsswitch.conf", "gai.conf", "protocols", "services", "crypto-policies"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/ca-trust", "pki/tls/certs"),
    "pki/tls/cert.pem",
)
_PATH_VARIABLES = (
    *("PYTHONPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CMAKE_PREFIX_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"),
    *("CUDA_HOME", "CUDA_PATH", "ROCM_HOME", "ROCM_PATH", "PIP_FIND_LINKS", "PIP_CONSTRAINT"),
)
_PIP_CONFIGS = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "~/.config/pip/pip.conf", "~/.pip/pip.conf")
_PIP_PATH_SETTING = re.compile(r"^(?:constraint|cert|find[-_]links)\s*[=:](.*(?:\n[ \t].*)*)", re.M)
_PYTHON_PATHS = """
import json, sys
finders = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
packages = [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()]
print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, *sys.path, *packages]))
"""


@dataclass(frozen=True)
class Exposure:
    """The operator's part: the server's own files, and further paths that jobs may read."""

    secrets: tuple[Path, ...] = ()
    exposed: tuple[Path, ...] = ()


def why_not_isolated() -> str | None:
    """Starts Python in a sandbox like a job's, and returns what went wrong, or None."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    command = [*isolation_for(Exposure(), None, {}).command(Grants()), sys.executable, "-I", "-S", "-c", ""]
    variables = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    try:
        done = subprocess.run(command, env=variables, capture_output=True, errors="replace", timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot be run ({type(error).__name__})"
    return f"bubblewrap fails ({' '.join(done.stderr.split())[:200]})" if done.returncode else None


def isolation_for(exposure: Exposure, python: str | None, variables: Mapping[str, str]) -> Isolation:
    """The isolation of a job that measures this Python, with these environment variables."""
    home = Path.home()
    system = [*map(Path, _SYSTEM), *(found for pattern in _ETC for found in Path("/etc").glob(pattern))]
    ours = [sys.executable, sys.prefix, sys.base_prefix, *drperf.perf.__path__]
    named = [
        *_absolute([*ours, *_python_paths(python, variables)]),
        *_absolute(part for name in _PATH_VARIABLES for part in _split(variables.get(name, ""))),
        *(folder for folder in _absolute(variables.get("PATH", "").split(":")) if not folder.is_relative_to(home)),
        *_compiler_folders(variables),
    ]
    # A folder that holds the home, such as / or /home, holds other people's too.
    named = [path for path in named if not home.resolve().is_relative_to(path.resolve())]
    locks = variables.get("DRPERF_LOCK_DIR") or user_cache()
    hidden = [*exposure.secrets, home, user_cache(), Path(locks), Path(tempfile.gettempdir()), Path("/usr/local/etc")]
    hidden += _credentials_in([*named, Path()])
    return Isolation(
        bwrap=shutil.which("bwrap") or "bwrap",
        visible=tuple(dict.fromkeys((*system, *named, *_pip_configs(), *(p.absolute() for p in exposure.exposed)))),
        hidden=tuple(path.absolute() for path in hidden),
        model_caches=_model_caches(variables),
    )


def _python_paths(python: str | None, variables: Mapping[str, str]) -> list[str]:
    """Where the Python and its packages are. If it does not run, the job will say so."""
    with suppress(InputError, OSError, ValueError, subprocess.TimeoutExpired):
        command = [interpreter(python), "-B", "-c", _PYTHON_PATHS]
        done = subprocess.run(command, cwd="/", env=variables, capture_output=True, timeout=60, check=False)
        return [command[0], *json.loads(done.stdout.strip().rpartition(b"\n")[2])]
    return []


def _compiler_folders(variables: Mapping[str, str]) -> Iterator[Path]:
    """Each compiler, with the folders beside its `bin` that hold its parts."""
    for name in ("g++", "nvcc", *variables.get("CC", "").split(), *variables.get("CXX", "").split()):
        if found := shutil.which(name, path=variables.get("PATH")):
            program = Path(found).resolve()
            yield from (Path(found).absolute(), program.parent)
            parts = ("include", "lib", "lib64", "libexec", "nvvm", "targets", "*-linux-gnu")
            yield from (folder for part in parts for folder in program.parent.parent.glob(part))


def _credentials_in(folders: Iterable[Path]) -> Iterator[Path]:
    """What looks like credentials at the top of these folders, as the .env of a checkout on the import path."""
    for folder in folders:
        with suppress(OSError):
            for entry in folder.iterdir():
                # Such as a package named `secrets`, or the program `systemd-creds`.
                may_be_code = (entry.is_dir() or folder.name in ("bin", "sbin")) and not entry.name.startswith(".")
                if entry.name == ".git" or (is_credential_file(entry.name) and not may_be_code):
                    yield entry


def _pip_configs() -> Iterator[Path]:
    """pip's config files that hold no login, and the constraints, certificates and wheel folders that they name."""
    for file in (Path(name).expanduser() for name in _PIP_CONFIGS):
        with suppress(OSError):
            if without_credentials({"text": (text := file.read_text(errors="replace"))}):
                yield file
                for value in _PIP_PATH_SETTING.findall(text):
                    yield from _absolute(_split(value))


def _model_caches(variables: Mapping[str, str]) -> dict[str, Path]:
    """The folders of downloaded models and data. Hugging Face's token is beside them, and stays out."""
    cache = Path(variables.get("XDG_CACHE_HOME") or "~/.cache")
    hugging_face = Path(variables.get("HF_HOME") or cache / "huggingface")
    folders = {
        "huggingface/hub": Path(variables.get("HF_HUB_CACHE") or hugging_face / "hub"),
        "huggingface/datasets": hugging_face / "datasets",
        "torch/hub": Path(variables.get("TORCH_HOME") or cache / "torch") / "hub",
    }
    return {place: folder.expanduser().absolute() for place, folder in folders.items()}


def _split(value: str) -> list[str]:
    """The paths in a variable, which pip separates with spaces and other programs with colons."""
    return [part for each in (value, *value.split()) for part in each.replace("file://", "").split(":")]


def _absolute(names: Iterable[str]) -> list[Path]:
    return [Path(name) for name in names if name.startswith("/") and not name.startswith("//")]
