"""Names the pins and submodules that a change touches."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from drperf.perf.environments.paths import matcher
from drperf.perf.environments.projects import Malformed, NotForPip, is_project_file, normalized, read_project
from drperf.perf.git import Git, PathChange, TreeEntry
from drperf.perf.model.environment import Environment

MAX_NAMED = 20
_MAX_BYTES = 4 * 2**20
_USUAL_PINS = (
    "requirements*.txt",
    "requirements*.lock",
    "requirements/",
    "constraints*.txt",
    "pyproject.toml",
    "poetry.lock",
    "uv.lock",
    "**/ci_commit_pins/",
    ".ci/docker/triton_version.txt",
)
_EXACT = re.compile(r"(?!any version)\w[\w.+-]*")
_COMPILERS = ("torch", "triton")
# The project's own pins, and not those of its docs or examples.
_MAIN_PINS = re.compile(r"(?!.*doc(?!ker))(requirements/|\.ci/docker/(ci_commit_pins/)?)?[^/]+")
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*((?:[\[=<>!~;@].*)?)")


def environment_changes(git: Git, base_tree: str, head_tree: str, environment: Environment) -> tuple[str, ...]:
    """A sentence for each changed pin and submodule. They quote untrusted text. Only changed pin files are read."""
    is_listed, is_usual = matcher(environment.pins), matcher(_USUAL_PINS)
    submodules: list[str] = []
    pins: list[str] = []
    ignored: list[str] = []
    for change in git.changes(base_tree, head_tree):
        path = _short(change.path, 200)
        old, new = (side.id[:12] if side and side.is_submodule else None for side in (change.old, change.new))
        if old or new:
            submodules.append(f"The submodule {path} {_describe_change(old, new)}.")
        elif is_listed(change.path) or is_usual(change.path):
            named = list(_changed_pins(git, change, environment)) if len(pins) < MAX_NAMED else [f"{path} changes."]
            counts_whole = is_listed(change.path) and bool(environment.install or not is_project_file(change.path))
            pins += named or [f"{path} changes."] * counts_whole
            if named and not is_listed(change.path) and environment.strategy != "build":
                ignored.append(path)
    sentences = [*_capped(pins, "pins"), *_capped(submodules, "submodules")]
    if ignored:
        files = ignored[0] + (f" and {len(ignored) - 1} more" if len(ignored) > 1 else "")
        sentences.append(f"The change to {files} is not measured: only what environment.pins lists is installed.")
    return tuple(sentences)


def uninstalled_compiler(git: Git, base_tree: str, head_tree: str, environment: Environment) -> str | None:
    """Names a new exact pin of torch or Triton that nothing installs, so that timing would show nothing of it.

    A config that lists any pins, or that builds, has said what is to be installed.
    """
    if environment.pins or environment.strategy == "build":
        return None
    is_usual = matcher(_USUAL_PINS)
    # The other strategies take torch from the tree itself.
    compilers = _COMPILERS if environment.strategy == "checkout" else ("triton",)
    for change in git.changes(base_tree, head_tree):
        if not (change.old and change.new and is_usual(change.path) and _MAIN_PINS.fullmatch(change.path)):
            continue
        old, new = (_pins(change.path, _text(git, side), ()) for side in (change.old, change.new))
        for compiler in compilers:
            name = "" if Path(change.path).stem.removesuffix("_version") == compiler else compiler
            before, after = (_EXACT.match(pins.get(name, "")) for pins in (old, new))
            if before and after and before[0] != after[0]:
                return f"{compiler} {_short(after[0])} in {_short(change.path, 200)}"
    return None


def _capped(sentences: list[str], kind: str) -> list[str]:
    left = len(sentences) - MAX_NAMED
    return sentences if left <= 1 else [*sentences[:MAX_NAMED], f"At least {left} more {kind} change."]


def _changed_pins(git: Git, change: PathChange, environment: Environment) -> Iterator[str]:
    path = _short(change.path, 200)
    old, new = (_pins(change.path, _text(git, side), environment.extras) for side in (change.old, change.new))
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            subject = f"The pin of {_short(name)} in {path}" if name else f"The pin in {path}"
            yield f"{subject} {_describe_change(old.get(name), new.get(name))}."


def _describe_change(old: str | None, new: str | None) -> str:
    if old and new:
        return f"changes from {_short(old)} to {_short(new)}"
    return f"is added at {_short(new)}" if new else "is removed"


def _text(git: Git, entry: TreeEntry | None) -> str:
    if entry is None or int(git.run("cat-file", "-s", entry.id)) > _MAX_BYTES:
        return ""
    text = git.raw("cat-file", "blob", entry.id).decode("utf-8-sig", errors="replace")
    return "" if "\0" in text else text


def _pins(path: str, text: str, extras: Iterable[str]) -> dict[str, str]:
    """Versions by package. A file that holds just a version or a commit has it under no name."""
    if is_project_file(path):
        with suppress(Malformed, NotForPip):
            declared = read_project(path, text).requirements(extras)
            return _requirements(sorted(each for each in declared if isinstance(each, str)))
    if path.endswith((".toml", ".cfg", "uv.lock", "poetry.lock")):
        try:
            content = tomllib.loads(text)
            locked = [f"{each['name']}=={each.get('version')}" for each in content.get("package", [])]
            return _requirements([*locked, *content.get("project", {}).get("dependencies", [])])
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return {}
    if re.fullmatch(r"[0-9a-f]{7,64}|v?\d[\w.+-]*", text.strip()):
        return {"": text.strip()}
    return _requirements(text.replace("\\\n", " ").splitlines())


def _requirements(lines: Iterable[str]) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for line in lines:
        if match := _REQUIREMENT.fullmatch(re.split(r"\s(?:#|--hash)", line, maxsplit=1)[0].strip()):
            version = match[2].removeprefix("==").strip() or "any version"
            found.setdefault(normalized(match[1]), []).append(version)
    return {name: " or ".join(versions) for name, versions in found.items()}


def _short(text: str, most: int = 100) -> str:
    plain = "".join(character if character.isprintable() else "?" for character in text[: most + 1])
    return plain if len(plain) <= most else f"{plain[: most - 1]}…"
