"""Builds a tree with the user's command, once."""

import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

from drperf.perf.environments.bytecode import own_packages, precompile
from drperf.perf.environments.cache import Cache
from drperf.perf.environments.confined import require_all_inside, require_inside
from drperf.perf.environments.interpreters import Python, VenvLayer
from drperf.perf.environments.shadowing import shadowed
from drperf.perf.environments.site import infra_error
from drperf.perf.environments.steps import StepFailed, run_step
from drperf.perf.environments.toolchain import toolchain
from drperf.perf.environments.wheels import unpack
from drperf.perf.model.environment import Environment
from drperf.perf.processes.sandbox import Grants


def build(
    tree: str,
    export: Callable[[Path], object],
    environment: Environment,
    python: Python,
    programs: tuple[str, ...],
    cache: Cache,
    grants: Grants,
) -> tuple[VenvLayer, Path | None]:
    """Builds the tree, or finds it cached. Returns its virtualenv, and its checkout if it was built in place.

    `programs` are the Pythons under that virtualenv, the machine's own last, and `grants` their folders.
    """

    def make(folder: Path) -> None:
        layer, checkout = VenvLayer(folder / "venv"), folder / "tree"
        layer.create(python, grants)
        export(checkout)
        tracked = set(checkout.glob("dist/*.whl"))
        variables = {
            **layer.variables(*programs),
            "DRPERF_TREE": tree,
            "GIT_CEILING_DIRECTORIES": str(folder),
        }
        command, own = ["/bin/sh", "-c", environment.build or ""], Grants(write=(layer.folder, checkout))
        run_step("The build", command, checkout, variables, environment.timeout, grants + own)
        for wheel in sorted(set(checkout.glob("dist/*.whl")) - tracked):
            require_inside(folder, wheel)
            require_all_inside(folder, layer.packages)
            try:
                with wheel.open("rb") as file:
                    unpack(file, layer.packages, python)
            except (ValueError, zipfile.BadZipFile) as error:
                raise StepFailed(infra_error(f"The build's dist/{wheel.name} cannot be read: {error}").fault) from None
        if shadowed(checkout, layer.packages):
            shutil.rmtree(checkout)
        precompile(programs[-1], [layer.packages, *own_packages(checkout)], in_parallel=True)

    # `python` is what the pins make it say of itself, so `programs` tells one set of them from another.
    key = [tree, environment.build, environment.submodules, programs, python.model_dump(mode="json"), toolchain()]
    folder = cache.entry("build", key, make)
    return VenvLayer(folder / "venv"), folder / "tree" if (folder / "tree").exists() else None
