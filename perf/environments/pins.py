"""Installs a tree's pinned dependencies, once for each distinct set of them."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from drperf.perf.environments.bytecode import precompile
from drperf.perf.environments.cache import Cache
from drperf.perf.environments.interpreters import Python, VenvLayer
from drperf.perf.environments.paths import matcher
from drperf.perf.environments.projects import InFile, Malformed, NotForPip, is_project_file, normalized, read_project
from drperf.perf.environments.site import Unusable, infra_error
from drperf.perf.environments.steps import StepFailed, run_step
from drperf.perf.environments.toolchain import toolchain
from drperf.perf.git import Git
from drperf.perf.model.environment import Environment
from drperf.perf.processes.sandbox import NO_GRANTS, Grants

_NOT_FOR_PIP = re.compile(r"(^|/)(Pipfile|(uv|poetry|pdm|pixi|Pipfile)\.lock)$|\.(toml|ya?ml|json|py|cfg|ini)$")
_PIP_READS_IT = "> exported.txt && pip install -r exported.txt"
_INSTALL_LINES = {
    "uv.lock": f"uv export --frozen --no-emit-workspace {_PIP_READS_IT}",
    "poetry.lock": f"poetry export {_PIP_READS_IT}",
    "pdm.lock": f"pdm export {_PIP_READS_IT}",
    "Pipfile.lock": f"pipenv requirements {_PIP_READS_IT}",
    "Pipfile": "pipenv install --skip-lock",
}


def pinned(git: Git, tree: str, environment: Environment) -> dict[str, bytes]:
    """The files that the installation sees, by path. For pip, project files are turned into requirements files."""
    is_pin = matcher(environment.pins)
    blobs = ((path, entry.id) for path, entry in git.entries(tree).items() if entry.is_file and is_pin(path))
    files = {path: git.raw("cat-file", "blob", blob) for path, blob in blobs if ".." not in Path(path).parts}
    return files if environment.install or not files else _for_pip(files, environment.extras)


def with_pins(
    pins: Mapping[str, bytes], environment: Environment, python: Python, cache: Cache, progress: Callable[[str], None]
) -> VenvLayer:
    """A cached virtualenv with the pins installed. The install sees no other file, so the cache key is complete."""

    def make(folder: Path) -> None:
        progress("installing the pinned dependencies")
        layer, files = VenvLayer(folder / "venv"), folder / "pins"
        layer.create(python, NO_GRANTS)
        for path, content in pins.items():
            (files / path).parent.mkdir(parents=True, exist_ok=True)
            (files / path).write_bytes(content)
        if pins:
            lists = [f"--requirement=./{path}" for path in pins if not path.endswith(".whl")]
            pip = [str(layer.folder / "bin" / "pip"), "install", "--disable-pip-version-check", "--no-input", *lists]
            command = ["/bin/sh", "-c", environment.install] if environment.install else pip
            variables = layer.variables(python.program)
            run_step(
                "Installing the pins",
                command,
                files,
                variables,
                environment.timeout,
                Grants(write=(layer.folder, files)),
            )
        precompile(python.program, [layer.packages])

    contents = {path: hashlib.sha256(content).hexdigest() for path, content in pins.items()}
    key = [contents, environment.install, python.model_dump(mode="json"), toolchain()]
    return VenvLayer(cache.entry("pins", key, make) / "venv")


def _for_pip(files: Mapping[str, bytes], extras: tuple[str, ...]) -> dict[str, bytes]:
    lists = {path: content for path, content in files.items() if not is_project_file(path)}
    if foreign := next(filter(_NOT_FOR_PIP.search, lists), None):
        raise _not_installable(foreign, "is not a requirements file")
    declares, defined = bool(lists), set[str]()
    for path in filter(is_project_file, files):
        try:
            project = read_project(path, files[path].decode("utf-8-sig", errors="replace"))
            requirements = project.requirements(extras)
        except Malformed as error:
            raise StepFailed(infra_error(f"{path} cannot be read: {error}.", file=path).fault) from None
        except NotForPip as error:
            raise _not_installable(path, str(error)) from None
        for each in requirements:
            if isinstance(each, InFile):
                included = posixpath.normpath(posixpath.join(posixpath.dirname(path), each.path))
                if included not in files:
                    message = f"{path} takes dependencies from {included}. Add that to `environment.pins`."
                    raise infra_error(message, file=path)
        lines = sorted(f"{each}\n" for each in requirements if isinstance(each, str))
        lists[f"{path}.requirements.txt"] = "".join(lines).encode()
        declares = declares or project.required is not None or bool(requirements)
        defined |= {*project.extras, *project.groups}
    if unknown := [each for each in extras if normalized(each) not in defined]:
        known = f"Those have: {', '.join(sorted(defined))[:300]}." if defined else "List one that has, or remove it."
        raise infra_error(f"`environment.extras` names {unknown[0]}, which no project file in `pins` declares. {known}")
    if not declares:
        raise _not_installable(next(iter(files)), "declares no dependencies")
    return lists


def _not_installable(path: str, why: str) -> Unusable:
    line = _INSTALL_LINES.get(posixpath.basename(path))
    example = f", such as `{line}`" if line else ""
    return infra_error(
        f"{path} {why}. In `environment.pins`, list a requirements file in its place, "
        f"or set `environment.install` to a command that installs from it{example}.",
        file=path,
    )
