"""The names that users depend on, one to a line."""

import re
from pathlib import Path
from unittest import mock

import click
import yaml
from prometheus_client.metrics import MetricWrapperBase

from drperf.bot import telemetry
from drperf.bot.cli import main
from drperf.bot.install import files
from drperf.bot.install.checkup import Checkup
from drperf.bot.merging.gate import Gate
from drperf.bot.model.check import CheckRecord
from drperf.bot.model.config import Config
from drperf.bot.server import loop
from drperf.bot.tasks.commands.table import COMMANDS as BOT_COMMANDS
from drperf.bot.triage.junit_failures import ReportSummary
from drperf.perf.diff.result import Diff
from drperf.perf.model.results import Results
from tests.e2e.simulation import FastClock
from tests.release.history import serving
from tests.release.manual import ROOT

PACKAGES = Path(telemetry.__file__).parents[1]
WORKFLOWS = sorted({*files.WITH_SERVER, *files.WITH_NO_SERVER})
OUTPUTS = {
    "result": Results,
    "diff": Diff,
    "gate": Gate,
    "doctor": Checkup,
    "triage": ReportSummary,
    "check": CheckRecord,
}


def surface(folder):
    return sorted({*_commands(), *_variables(), *_comments(), *_keys(), *_served(folder), *_workflows()})


def _commands():
    context = click.Context(main)
    for name in main.list_commands(context):
        yield f"command {name}"
        parameters = main.get_command(context, name).params
        arguments = sum(isinstance(each, click.Argument) for each in parameters)
        yield from (f"command {name} argument {position + 1}" for position in range(arguments))
        for option in (each for each in parameters if isinstance(each, click.Option)):
            choices = getattr(option.type, "choices", ())
            for flag in (*option.opts, *option.secondary_opts):
                yield f"command {name} {flag}"
                yield from (f"command {name} {flag} {choice}" for choice in choices)
            variables = [option.envvar] if isinstance(option.envvar, str) else option.envvar or ()
            yield from (f"command {name} reads {variable}" for variable in variables)


def _variables():
    """Those that the code and the docs both name. The others are internal."""
    code = [path.read_text() for package in ("bot", "perf") for path in (PACKAGES / package).rglob("*.py")]
    code += map(files.shipped_workflow, WORKFLOWS)
    docs = [path.read_text() for path in ROOT.glob("docs/*.md")]
    used, documented = (set(re.findall(r"\bDRPERF_[A-Z_]+\b", "\n".join(texts))) for texts in (code, docs))
    return (f"variable {name}" for name in used & documented)


def _comments():
    for verb, spec in BOT_COMMANDS.items():
        yield from (f"comment {verb} {option}".strip() for option in ("", *spec.options))


def _keys():
    schema = Config.model_json_schema()
    yield from (f"config {line}" for line in _paths(schema, schema["$defs"]))
    for name, kind in OUTPUTS.items():
        schema = kind.model_json_schema(mode="serialization")
        yield from (f"json {name} {line}" for line in _paths(schema, schema.get("$defs", {})))


def _paths(node, definitions, path="", within=()):
    """Each key by its path, and each value that an enumeration may take."""
    if not isinstance(node, dict):
        return
    if (name := node.get("$ref", "").rpartition("/")[2]) and name not in within:
        yield from _paths(definitions[name], definitions, path, (*within, name))
    yield from (f"{path} = {value}" for value in node.get("enum", [node["const"]] if "const" in node else []))
    for key, inner in node.get("properties", {}).items():
        yield (longer := f"{path}.{key}" if path else key)
        yield from _paths(inner, definitions, longer, within)
    for inner in (*node.get("anyOf", ()), *node.get("oneOf", ())):
        yield from _paths(inner, definitions, path, within)
    for inner in (node.get("items"), *node.get("prefixItems", ())):
        yield from _paths(inner, definitions, f"{path}[]", within)
    yield from _paths(node.get("additionalProperties"), definitions, f"{path}.*", within)


def _served(folder):
    with mock.patch.object(loop, "Listener", wraps=loop.Listener) as listener, serving(folder, FastClock()):
        app = listener.call_args.args[0]
        exposed = app.test_client().get("/metrics").text
    for rule in app.url_map.iter_rules():
        named = re.search(r"<any\((.*)\):\w+>", rule.rule)
        paths = (
            [rule.rule.replace(named[0], name) for name in re.findall("'(.*?)'", named[1])] if named else [rule.rule]
        )
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            yield from (f"route {method} {re.sub('<[^>]*>', '*', path)}" for path in paths)
    for name, kind in re.findall(r"^# TYPE (drperf_\w+)(?<!_created) (\w+)", exposed, re.M):
        yield f"metric {name} {kind}"
    for metric in (each for each in vars(telemetry).values() if isinstance(each, MetricWrapperBase)):
        yield from (f"metric {metric._name} label {label}" for label in metric._labelnames)


def _workflows():
    for name in WORKFLOWS:
        yield f"workflow {name}"
        # YAML reads the key `on` as true.
        dispatch = yaml.safe_load(files.shipped_workflow(name))[True].get("workflow_dispatch") or {}
        yield from (f"workflow {name} input {key}" for key in dispatch.get("inputs", ()))
