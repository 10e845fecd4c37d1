"""Builds a tree with the user's command, once."""

import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

from drperf.perf.environments.bytecode import own_packages, precompile
from drperf.perf.environments.cache import Cache
from drperf.perf.environments.interpreters import Layer, Python
from drperf.perf.environments.shadowing import shadowed
from drperf.perf.environments.site import cannot
from drperf.perf.environments.steps import StepFailed, run_step
from drperf.perf.environments.toolchain import toolchain
from drperf.perf.environments.wheels import unpack
from drperf.perf.model.environment import Environment


def build(
    tree: str,
    export: Callable[[Path], object],
    environment: Environment,
    python: Python,
    programs: tuple[str, ...],
    cache: Cache,
) -> tuple[Layer, Path | None]:
    """The environment that the command installed into, and its checkout where it built in place.

    `programs` are the Pythons that the environment stands on.
    """

    def make(folder: Path) -> None:
        layer, checkout = Layer(folder / "venv"), folder / "tree"
        layer.create(python)
        export(checkout)
        tracked = set(checkout.glob("dist/*.whl"))
        variables = {
            **layer.variables(*programs),
            "DRPERF_TREE": tree,
            "GIT_CEILING_DIRECTORIES": str(folder),
        }
        run_step("The build", ["/bin/sh", "-c", environment.build or ""], checkout, variables, environment.timeout)
        for wheel in sorted(set(checkout.glob("dist/*.whl")) - tracked):
            try:
                with wheel.open("rb") as file:
                    unpack(file, layer.packages, python)
            except (ValueError, zipfile.BadZipFile) as error:
                raise StepFailed(cannot(f"The build's dist/{wheel.name} cannot be read: {error}").fault) from None
        if shadowed(checkout, layer.packages):
            shutil.rmtree(checkout)
        precompile(layer.program, [layer.packages, *own_packages(checkout)], in_parallel=True)

    key = [tree, environment.build, environment.submodules, python.model_dump(mode="json"), toolchain()]
    folder = cache.entry("build", key, make)
    return Layer(folder / "venv"), folder / "tree" if (folder / "tree").exists() else None
