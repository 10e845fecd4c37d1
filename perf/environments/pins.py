"""Installs a tree's pinned dependencies, once for each content of the files that pin them."""

from collections.abc import Callable
from pathlib import Path

from perf.environments.bytecode import precompile
from perf.environments.cache import Cache
from perf.environments.interpreters import Layer, Python
from perf.environments.paths import matcher
from perf.environments.settings import Environment
from perf.environments.steps import run_step
from perf.environments.toolchain import toolchain
from perf.git import Git


def pinned(git: Git, tree: str, environment: Environment) -> dict[str, str]:
    """The blob of each file that pins dependencies, by path."""
    is_pin = matcher(environment.pins)
    files = ((path, entry) for path, entry in git.entries(tree).items() if entry.is_file and is_pin(path))
    return {path: entry.id for path, entry in files if ".." not in Path(path).parts}


def with_pins(
    git: Git, pins: dict[str, str], environment: Environment, python: Python, cache: Cache, say: Callable[[str], None]
) -> Layer:
    """The installation sees no other file of the tree, so it cannot depend on what its key leaves out."""

    def make(folder: Path) -> None:
        say("installing the pinned dependencies")
        layer, files = Layer(folder / "venv"), folder / "pins"
        layer.create(python)
        for path, blob in pins.items():
            (files / path).parent.mkdir(parents=True, exist_ok=True)
            (files / path).write_bytes(git.raw("cat-file", "blob", blob))
        if pins:
            lists = [f"--requirement=./{path}" for path in pins if not path.endswith(".whl")]
            pip = [str(layer.folder / "bin" / "pip"), "install", "--disable-pip-version-check", "--no-input", *lists]
            command = ["/bin/sh", "-c", environment.install] if environment.install else pip
            run_step("Installing the pins", command, files, layer.variables(python.program), environment.timeout)
        precompile(layer.program, [layer.packages])

    key = [pins, environment.install, python.model_dump(mode="json"), toolchain()]
    return Layer(cache.entry("pins", key, make) / "venv")
