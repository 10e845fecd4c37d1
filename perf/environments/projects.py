"""Reads the dependencies that a pyproject.toml or setup.cfg declares, without running any of the project's code."""

import configparser
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_REQUIREMENT = re.compile(r"\s*([\w.-]*)\s*(?:\[([^\]]*)\])?[^;]*(?:;(.*))?", re.S)


class Malformed(Exception):
    """The file is not valid. The message says why."""


class NotForPip(Exception):
    """The dependencies are in a form that pip cannot install. The message says where they are."""


class InFile(NamedTuple):
    """Stands for the requirements in a file, by its path from the project's folder."""

    path: str


class _Group(NamedTuple):
    name: str


class _Computed(NamedTuple):
    why: str


_Item = str | InFile | _Group | _Computed
_AT_BUILD_TIME = _Computed("leaves its dependencies to be computed by the build")


@dataclass(frozen=True)
class Project:
    """`required` is None where the file does not describe a project. `off_index` are packages that no index has."""

    name: str
    required: Sequence[_Item] | None
    extras: Mapping[str, Sequence[_Item]]
    groups: Mapping[str, Sequence[_Item]] = field(default_factory=dict)
    off_index: frozenset[str] = frozenset()

    def requirements(self, wanted: Iterable[str]) -> set[str | InFile]:
        """The project's requirements, with those of the wanted extras and dependency groups that it defines."""
        found: set[str | InFile] = set()
        waiting: list[tuple[_Item, frozenset[str]]] = [(each, frozenset()) for each in self.required or ()]
        for name in map(normalized, wanted):
            waiting += [(each, frozenset()) for each in (*self.extras.get(name, ()), *self.groups.get(name, ()))]
        seen: set[object] = set()
        while waiting:
            item, markers = waiting.pop()
            if (key := (type(item), item, markers)) in seen:
                continue
            if len(seen) > 10_000:
                raise Malformed("it has too many dependencies")
            seen.add(key)
            if isinstance(item, _Computed):
                raise NotForPip(item.why)
            if isinstance(item, InFile):
                found.add(item)
            elif isinstance(item, _Group):
                waiting += [(each, markers) for each in _named(self.groups, item.name)]
            elif match := _REQUIREMENT.fullmatch(item):
                name, conditions = normalized(match[1]), markers | ({match[3].strip()} if match[3] else set())
                if name == self.name:  # as in `all = ["me[a,b]"]`; pip would look for the project on an index
                    extras = filter(str.strip, (match[2] or "").split(","))
                    waiting += [(each, conditions) for extra in extras for each in _named(self.extras, extra)]
                elif name in self.off_index:
                    raise NotForPip(f"takes {name} from `tool.uv.sources`, which pip does not read")
                elif markers:
                    found.add(f"{item.partition(';')[0]} ; " + " and ".join(f"({each})" for each in sorted(conditions)))
                else:
                    found.add(" ".join(item.split()))
        return found


def is_project_file(path: str) -> bool:
    return path.rpartition("/")[2] in ("pyproject.toml", "setup.cfg")


def read_project(path: str, text: str) -> Project:
    try:
        return _from_pyproject(tomllib.loads(text)) if path.endswith(".toml") else _from_setup_cfg(text)
    except (ValueError, configparser.Error, RecursionError) as error:
        raise Malformed(" ".join(str(error).split())[:200]) from None
    except (TypeError, KeyError, AttributeError):
        raise Malformed("its dependencies are not lists of strings") from None


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def _named(lists: Mapping[str, Sequence[_Item]], name: str) -> Sequence[_Item]:
    if normalized(name) not in lists:
        raise Malformed(f"it refers to {name.strip()[:100]!a}, which it does not define")
    return lists[normalized(name)]


def _from_pyproject(content: dict[str, Any]) -> Project:
    project, tools = content.get("project", {}), content.get("tool", {})
    dynamic = tools.get("setuptools", {}).get("dynamic", {})
    required = _items(project.get("dependencies", [])) if project else None
    if "dependencies" not in project and "dependencies" in tools.get("poetry", {}):
        required = [_Computed("has its dependencies in Poetry's own table")]
    elif "dependencies" in project.get("dynamic", ()):
        required = _files(dynamic["dependencies"]) if "dependencies" in dynamic else [_AT_BUILD_TIME]
    extras = {name: _files(each) for name, each in dynamic.get("optional-dependencies", {}).items()}
    extras |= {name: _items(each) for name, each in project.get("optional-dependencies", {}).items()}
    sources = tools.get("uv", {}).get("sources", {})
    off_index = (
        name
        for name, source in sources.items()
        if any("index" not in each for each in (source if isinstance(source, list) else [source]))
    )
    return Project(
        normalized(project.get("name", "?")),
        required,
        {normalized(name): each for name, each in extras.items()},
        {normalized(name): _items(each) for name, each in content.get("dependency-groups", {}).items()},
        frozenset(map(normalized, off_index)),
    )


def _items(listed: object) -> list[_Item]:
    if not isinstance(listed, list):
        raise TypeError
    return [each if isinstance(each, str) else _Group(normalized(each["include-group"])) for each in listed]


def _files(directive: dict[str, Any]) -> list[_Item]:
    files = directive["file"]
    return [InFile(each.strip()) for each in ([files] if isinstance(files, str) else files)]


def _from_setup_cfg(text: str) -> Project:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    required = parser.get("options", "install_requires", fallback=None)
    extras = parser["options.extras_require"].items() if parser.has_section("options.extras_require") else ()
    return Project(
        normalized(parser.get("metadata", "name", fallback="?")),
        None if required is None else _listed(required),
        {normalized(name): _listed(value) for name, value in extras},
    )


def _listed(value: str) -> list[_Item]:
    """Splits a setup.cfg list as setuptools does: by lines, or by semicolons if there is only one line."""
    if value.strip().startswith("file:"):
        return _files({"file": value.strip().removeprefix("file:").split(",")})
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in value.split("\n" if "\n" in value else ";"))
    return [line for line in lines if line]
