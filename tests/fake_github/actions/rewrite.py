"""Rewrites a workflow so that act can run it offline. Its jobs, conditions and scripts stay as written."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drperf.bot.demo.fake_github.errors import CommandFailed
from tests.fake_github.actions.expressions import EXPRESSION
from tests.fake_github.actions.stand_ins import STAND_INS
from tests.fake_github.actions.workflows import WorkflowFile

_JOB_TOKEN = re.compile(r"\b(?:github\.token|secrets\.github_token)\b", re.IGNORECASE)
_STAND_IN_COMMAND = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("stand_ins.py"))])
_NOT_FOR_ACT = ("cache-mode", "concurrency")
UPLOAD_SECRET = "FAKE_UPLOAD_TOKEN"


def token_secret(job: str) -> str:
    """Return the name of the secret that holds a job's token. act itself would give all jobs the same token."""
    return f"FAKE_TOKEN_{job.upper().replace('-', '_')}"


def for_act(workflow: WorkflowFile) -> dict[str, Any]:
    document = {key: value for key, value in workflow.document.items() if key not in _NOT_FOR_ACT}
    # The workflow's `env` may name the token too, and then means that of the job in hand.
    with_token = {name: value for name, value in document.get("env", {}).items() if _JOB_TOKEN.search(str(value))}
    return document | {"jobs": {key: _job(workflow, key, with_token) for key in workflow.jobs}}


def _job(workflow: WorkflowFile, key: str, inherited: Mapping[str, Any]) -> Any:
    job = {name: value for name, value in workflow.jobs[key].items() if name not in _NOT_FOR_ACT}
    if unsupported := sorted(job.keys() & {"container", "services", "uses"}):
        raise CommandFailed(f"{workflow.path}: the fake GitHub cannot run job {key}, which has `{unsupported[0]}`")
    job["runs-on"] = "self-hosted"
    # act tells a matrix's jobs apart by name, so it is left to number them.
    job["name"] = key
    if inherited:
        job["env"] = {**inherited, **job.get("env", {})}
    if "strategy" in job:
        job["strategy"] = {**job["strategy"], "max-parallel": 1}
    job["steps"] = [_step(workflow, step) for step in job.get("steps", [])]
    return _with_token(job, f"secrets.{token_secret(key)}")


def _step(workflow: WorkflowFile, step: Mapping[str, Any]) -> Mapping[str, Any]:
    uses = step.get("uses")
    if uses is None or uses.startswith("./"):
        return step
    action = uses.partition("@")[0]
    if action not in STAND_INS:
        raise CommandFailed(
            f"{workflow.path}: the fake GitHub has no stand-in for {uses}, only for {', '.join(STAND_INS)}"
        )
    inputs = {f"INPUT_{name.upper().replace('-', '_')}": value for name, value in step.get("with", {}).items()}
    tokens = {"FAKE_JOB_TOKEN": "${{ github.token }}", UPLOAD_SECRET: f"${{{{ secrets.{UPLOAD_SECRET} }}}}"}
    return {
        "name": uses,
        **{name: value for name, value in step.items() if name not in ("uses", "with")},
        "run": f"{_STAND_IN_COMMAND} {action}",
        "shell": "sh",
        "working-directory": ".",
        "env": {**step.get("env", {}), **inputs, **tokens},
    }


def _with_token(node: Any, secret: str) -> Any:
    if isinstance(node, dict):
        return {key: _with_token(value, secret) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_token(value, secret) for value in node]
    if isinstance(node, str):
        return EXPRESSION.sub(lambda match: _JOB_TOKEN.sub(secret, match[0]), node)
    return node
