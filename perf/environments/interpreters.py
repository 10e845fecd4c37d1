"""Inspects the measured Python, and layers virtualenvs on it without changing it."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from pydantic import ValidationError

from drperf.perf.environments.confined import require_inside
from drperf.perf.environments.site import Site, Unusable, infra_error
from drperf.perf.environments.steps import StepFailed, run_step, step_variables
from drperf.perf.errors import InputError
from drperf.perf.processes.sandbox import NO_GRANTS, Grants, current_isolation
from drperf.perf.value import Value

_PROBE = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import glob, importlib.util, json, os, site, sysconfig
torch = importlib.util.find_spec("torch")
records = [found for entry in sys.path for found in glob.glob(os.path.join(glob.escape(entry), "*.*-info"))]
print(json.dumps({
    "program": sys.executable,
    "version": sys.version + sysconfig.get_platform(),
    "tag": "cp%d%d" % sys.version_info[:2],
    "site_folders": [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages(),
    "torch": os.path.dirname(torch.origin) if torch and torch.origin else None,
    "has_pip": importlib.util.find_spec("pip") is not None,
    "installed": {record: os.stat(record).st_mtime_ns for record in records},
}))
"""
_IMPORT = """
import os, sys
sys.path[:0] = sys.argv[2:]
import torch
if not os.path.samefile(os.path.dirname(torch.__file__), sys.argv[1]):
    sys.exit("an editable install's import hook gives " + torch.__file__ + " in its place")
"""
_SECONDS = 600


class Python(Value):
    """An interpreter. Any change to what it has installed changes this value."""

    program: str
    version: str
    tag: str
    site_folders: tuple[str, ...]
    torch: Path | None
    has_pip: bool
    installed: dict[str, int]


def interpreter(python: str | None) -> str:
    """The Python's absolute path, as workers start elsewhere. Symlinks are kept: resolving one leaves a virtualenv."""
    if python is None:
        return sys.executable
    found = shutil.which(Path(python).expanduser() if python.startswith("~") else python)
    if found is None:
        raise InputError(f"The Python {python!r} does not exist or cannot be run. Give --python an interpreter's path.")
    return str(Path(found).absolute())


def ask_python(program: str, code: str, folder: Path, seconds: float, grants: Grants = NO_GRANTS) -> bytes:
    """Runs the code and returns only its last line of output, since start-up hooks may print too.

    Those hooks may be a tree's, so an isolated job confines this too.
    """
    isolation = current_isolation()
    sandbox = isolation.command(grants, folder) if isolation else []
    done = subprocess.run(
        [*sandbox, program, "-B", "-c", code],
        cwd=folder,
        env=step_variables(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=seconds,
        check=False,
    )
    return done.stdout.strip().rpartition(b"\n")[2]


def describe(program: str, grants: Grants = NO_GRANTS) -> Python:
    try:
        return Python.model_validate_json(ask_python(program, _PROBE, Path("/"), _SECONDS, grants))
    except (subprocess.TimeoutExpired, ValidationError):
        raise infra_error(f"{program} does not run as a Python. Name another with `environment.python`.") from None


def require_own_torch(site: Site) -> None:
    """Raises if a baseline's torch cannot be imported. Every tree would fail alike, and pass as broken on trunk."""
    if own := next((each / "torch" for each in site.import_path if (each / "torch/__init__.py").exists()), None):
        command = [site.python, "-B", "-c", _IMPORT, str(own), *map(str, site.import_path)]
        try:
            run_step(
                "Importing the prepared torch",
                command,
                None,
                site.variables,
                _SECONDS,
                site.grants + Grants(read=(site.folder,)),
            )
        except StepFailed as failure:
            raise Unusable(failure.fault) from None


class VenvLayer:
    """A virtual environment that sees the packages of the Python under it. pip installs and removes only here."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = str(folder / "bin" / "python")

    @property
    def packages(self) -> Path:
        found = next(self.folder.glob("lib/*/site-packages"))
        require_inside(self.folder, found)
        return found

    def create(self, under: Python, grants: Grants) -> None:
        """Makes it. `grants` are the folders that the Python under it needs."""
        self.folder.mkdir()
        command = [under.program, "-m", "venv", "--without-pip", str(self.folder)]
        run_step("Making a virtual environment", command, None, {}, _SECONDS, grants + Grants(write=(self.folder,)))
        written = (self.packages / "~drperf.pth", self.folder / "bin/pip", self.folder / "bin/pip3")
        require_inside(self.folder, *written)
        # The name sorts last, so that what an editable install adds to the path comes first.
        lines = (f"import site; site.addsitedir({folder!a})\n" for folder in under.site_folders)
        (self.packages / "~drperf.pth").write_text("".join(lines))
        # Or a bare `pip` would be found further along PATH, and install into the shared environment.
        pip = f"{shlex.quote(self.program)} -m pip"
        if not under.has_pip:
            pip = f"{pip} -V >/dev/null 2>&1 || {shlex.quote(self.program)} -m ensurepip >&2\n{pip}"
        for name in ("pip", "pip3"):
            (self.folder / "bin" / name).write_text(f'#!/bin/sh\n{pip} "$@"\n')
            (self.folder / "bin" / name).chmod(0o755)

    def variables(self, *under: str) -> dict[str, str]:
        """The variables that activate it. The scripts of the Pythons `under` it stay on PATH."""
        folders = (str(Path(program).parent) for program in (self.program, *under))
        path = os.pathsep.join(dict.fromkeys((*folders, os.environ.get("PATH", os.defpath))))
        return {"VIRTUAL_ENV": str(self.folder), "PATH": path}
