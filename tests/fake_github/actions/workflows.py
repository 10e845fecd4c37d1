"""Workflow files: what starts them, which inputs they take, and what their jobs may do."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from drperf.bot.demo.fake_github.errors import Refusal
from drperf.bot.demo.fake_github.git import BareRepository
from tests.fake_github.actions.expressions import as_text
from tests.fake_github.limits import Limits

_FOLDER = ".github/workflows/"
_DEFAULT_TYPES = {"pull_request": ("opened", "synchronize", "reopened")}
_SCOPES = ("actions", "checks", "contents", "issues", "pull_requests", "statuses")
_BOOLEAN = "tag:yaml.org,2002:bool"


class _WorkflowLoader(yaml.SafeLoader):
    """Reads YAML 1.2 as GitHub does, where `on` is a word and a date is text."""


_WorkflowLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in (_BOOLEAN, "tag:yaml.org,2002:timestamp")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _first in "tTfF":
    _WorkflowLoader.yaml_implicit_resolvers[_first].append((_BOOLEAN, re.compile(r"^(?:true|false)$", re.IGNORECASE)))


@dataclass(frozen=True)
class WorkflowFile:
    """A parsed workflow file. If it is not a YAML mapping, `document` is empty and nothing starts it."""

    path: str
    document: Mapping[str, Any]

    @property
    def file(self) -> str:
        return self.path.removeprefix(_FOLDER)

    @property
    def name(self) -> str:
        return str(self.document.get("name", self.path))

    @property
    def jobs(self) -> Mapping[str, Any]:
        return self.document.get("jobs") or {}

    def trigger(self, event: str) -> Mapping[str, Any] | None:
        triggers = self.document.get("on") or {}
        if not isinstance(triggers, dict):
            triggers = dict.fromkeys(as_list(triggers))
        return (triggers[event] or {}) if event in triggers else None

    def responds_to(self, event: str, action: str | None, branch: str) -> bool:
        trigger = self.trigger(event)
        if trigger is None:
            return False
        types = as_list(trigger.get("types", _DEFAULT_TYPES.get(event, [action])))
        return action in types and passes(trigger, "branches", [branch])

    def accept(self, given: Mapping[str, Any], limits: Limits) -> dict[str, str]:
        """Validate a dispatch's inputs, and return them as text with the defaults filled in."""
        if self.trigger("workflow_dispatch") is None:
            raise Refusal(422, "Workflow does not have 'workflow_dispatch' trigger")
        if limits.enterprise_server and any("cache-mode" in level for level in (self.document, *self.jobs.values())):
            raise Refusal(422, "Invalid Argument - failed to parse workflow: Unexpected value 'cache-mode'")
        if max(len(given), len(self._declared)) > limits.dispatch_inputs:
            raise Refusal(422, f"No more than {limits.dispatch_inputs} inputs are allowed.")
        if len(json.dumps(given, ensure_ascii=False, separators=(",", ":"))) > limits.dispatch_characters:
            raise Refusal(422, "inputs are too large.")
        if unexpected := sorted(set(given) - set(self._declared)):
            raise Refusal(422, f"Unexpected inputs provided: {json.dumps(unexpected)}")
        inputs = {}
        for name, declared in self._declared.items():
            value = given.get(name, declared.get("default"))
            allowed = {"boolean": [True, False], "choice": declared.get("options")}.get(declared.get("type"))
            if declared.get("required") and value in (None, ""):
                raise Refusal(422, f"Required input '{name}' not provided")
            if isinstance(value, dict | list):
                raise Refusal(422, f"Invalid value for input '{name}'")
            if value is not None and allowed and as_text(value) not in map(as_text, allowed):
                raise Refusal(422, f"Provided value '{value}' for input '{name}' not in the list of allowed values")
            inputs[name] = as_text(value)
        return inputs

    def typed(self, inputs: Mapping[str, str]) -> dict[str, Any]:
        """Return the `inputs` context, in which boolean inputs are real booleans."""
        return {
            name: text == "true" if self._declared[name].get("type") == "boolean" else text
            for name, text in inputs.items()
        }

    def permissions(self, job: str) -> dict[str, str]:
        declared = self.jobs[job].get("permissions", self.document.get("permissions", {"contents": "read"}))
        if isinstance(declared, str):
            declared = dict.fromkeys(_SCOPES, declared.removesuffix("-all"))
        levels = {scope.replace("-", "_"): level for scope, level in declared.items() if level != "none"}
        return {"metadata": "read"} | {scope: levels[scope] for scope in _SCOPES if scope in levels}

    @property
    def _declared(self) -> dict[str, Any]:
        inputs = (self.trigger("workflow_dispatch") or {}).get("inputs") or {}
        return {name: declared or {} for name, declared in inputs.items()}


def workflows_at(bare: BareRepository, sha: str) -> list[WorkflowFile]:
    files = (entry for entry in bare.entries(sha, _FOLDER) if entry.kind == "file")
    return [_parse(entry.path, bare.read(entry)) for entry in files if entry.path.endswith((".yml", ".yaml"))]


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def passes(trigger: Mapping[str, Any], kind: str, names: Sequence[str]) -> bool:
    """Return whether any name passes a trigger's `branches` or `paths` filter, or its `-ignore` form."""
    if kind in trigger:
        return any(_selects(as_list(trigger[kind]), name) for name in names)
    if f"{kind}-ignore" in trigger:
        return not all(_selects(as_list(trigger[f"{kind}-ignore"]), name) for name in names)
    return True


def _selects(patterns: Sequence[str], name: str) -> bool:
    selected = False
    for pattern in patterns:
        glob = re.escape(pattern.removeprefix("!"))
        if re.fullmatch(glob.replace(r"\*\*/", "(.*/)?").replace(r"\*\*", ".*").replace(r"\*", "[^/]*"), name):
            selected = not pattern.startswith("!")
    return selected


@lru_cache(maxsize=256)
def _parse(path: str, content: bytes) -> WorkflowFile:
    try:
        document = yaml.load(content, _WorkflowLoader)
    except yaml.YAMLError:
        document = None
    return WorkflowFile(path, document if isinstance(document, dict) else {})
