"""Checks what is set up on GitHub. It only reads."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import yaml

from drperf.bot.github import setup
from drperf.bot.github.api import Api, GitHubError
from drperf.bot.github.repository import Repository
from drperf.bot.install import files
from drperf.bot.install.checkup import CheckResult, failed, ok, skipped, warning
from drperf.bot.install.manifest import EVENTS, PERMISSIONS
from drperf.bot.install.source import is_local, is_public
from drperf.bot.model.config import Config
from drperf.bot.model.github import ACTIONS_APP
from drperf.bot.model.stack import Trunk
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.config import CONFIG_PATH

_LEVELS = ("none", "read", "write", "admin")
_GRANT = "Grant it under the App's Permissions & events, then accept the change on the installation's page."
_OPTIONAL = ("merge_queues", "statuses")
_ON_HOSTED_RUNNERS = ("drperf-land.yml", "drperf-report.yml")


def check_permissions(granted: Mapping[str, str]) -> Iterator[CheckResult]:
    needed = {scope: level for scope, (level, _) in PERMISSIONS.items()}
    lacking = [scope for scope in needed if _LEVELS.index(granted.get(scope, "none")) < _LEVELS.index(needed[scope])]
    for scope in lacking:
        level, use = PERMISSIONS[scope]
        # Issues are written only where GitHub refuses a comment on a commit.
        report = warning if scope in _OPTIONAL or (scope, granted.get(scope)) == ("issues", "read") else failed
        yield report("permissions", f"`{scope}: {level}` is missing ({use})", _GRANT)
    if excess := sorted(f"{s}: {level}" for s, level in granted.items() if needed.get(s) not in (level, "write")):
        yield warning("permissions", f"more than is needed: {', '.join(excess)}", "Reduce them to the manifest's.")
    elif not lacking:
        yield ok("permissions", "all that is needed, and no more")


def check_config(trunk: Trunk | None, slug: str | None) -> CheckResult:
    if trunk is None:
        return failed("config", f"the default branch has no {CONFIG_PATH}", "Run `drperf init`, commit and push.")
    if trunk.error:
        return failed("config", trunk.error, f"Repair {CONFIG_PATH} on {trunk.branch}.")
    if not trunk.config.cases:
        return failed("config", "it has no cases, so no PR can pass", f"Add one under `cases` in {CONFIG_PATH}.")
    if slug not in (None, trunk.config.app):
        detail = f"the gate believes the App `{trunk.config.app}`, and this one is `{slug}`"
        return failed("config", detail, f"Write `app: {slug}` in {CONFIG_PATH}.")
    return ok("config", f"{CONFIG_PATH} on {trunk.branch} is valid")


def check_paths(trunk: Trunk) -> Iterator[CheckResult]:
    if trunk.unsound_paths:
        detail = f"`auto.paths` matches no file on {trunk.branch} with {trunk.unsound_paths[0]}, so every PR is run"
        yield warning("config", detail, "Write its patterns as in .gitignore, like src/**, or remove it.")


def check_webhook(app: Api, installation: setup.Installation, has_secret: bool) -> CheckResult:
    hook = setup.hook_of(app)
    if not hook.url:
        if has_secret:
            fix = "Set the App's webhook URL to https://SERVER/webhook, or unset DRPERF_WEBHOOK_SECRET to poll."
            return failed("webhook", "the server has a secret and waits for webhooks, but the App sends none", fix)
        return ok("webhook", "there is none, so the server polls")
    if not (has_secret and hook.secret):
        fix = "Give one secret to the App's webhook, and to the server and this command as DRPERF_WEBHOOK_SECRET."
        return failed("webhook", f"{'the App' if has_secret else 'the server'} has no webhook secret", fix)
    if hook.content_type != "json":
        return failed("webhook", "it is not sent as JSON", "Set the webhook's content type to application/json.")
    # GitHub sends the check events to any App that writes checks, and merge groups only to one that may read them.
    implicit = {"check_run", "check_suite", *(() if "merge_queues" in installation.permissions else ["merge_group"])}
    if missing := sorted(set(EVENTS) - set(installation.events) - implicit):
        fix = "Subscribe to them under the App's Permissions & events."
        return failed("webhook", f"these events are not sent: {', '.join(missing)}", fix)
    if (last := setup.last_delivery(app)) is None:
        return warning("webhook", f"nothing has been sent to {hook.url} yet", "Open a PR, and run this again.")
    if not 200 <= last.status_code < 300:
        fix = {
            401: "Make DRPERF_WEBHOOK_SECRET the same as the App's webhook secret.",
            404: "End the URL with /webhook, and start the server with DRPERF_WEBHOOK_SECRET.",
        }.get(last.status_code, "Start the server, and let GitHub reach it at that URL.")
        return failed("webhook", f"the last delivery to {hook.url} failed: {last.status}", fix)
    return ok("webhook", f"the last delivery to {hook.url} was accepted")


def check_workflows(repository: Repository, mirror: Mirror, config: Config) -> Iterator[CheckResult]:
    wanted = {runner.workflow: "drperf-benchmark.yml" for runner in config.runners if runner.kind == "actions"}
    if config.app == ACTIONS_APP:
        wanted = {name: name for name in ("drperf-compare.yml", "drperf-report.yml")}
    if config.merge.enabled:
        wanted[config.merge.workflow] = "drperf-land.yml"
    if not wanted:
        yield skipped("workflow", "none is needed: jobs run on the server's machine, and `merge` is off")
    for name, shipped in wanted.items():
        yield _check_workflow(repository, mirror, config, name, shipped)


def _check_workflow(repository: Repository, mirror: Mirror, config: Config, name: str, shipped: str) -> CheckResult:
    branch = repository.info.default_branch
    init = "drperf init" if shipped in files.WITH_SERVER else "drperf init --no-server"
    content = mirror.git.read(f"refs/heads/{branch}", f"{files.WORKFLOWS}/{name}")
    if content is None:
        return failed("workflow", f"{name} is not on {branch}", f"Run `{init}`, commit and push.")
    try:
        document = yaml.safe_load(content)
        current = _workflow_interface(document) == _workflow_interface(yaml.safe_load(files.shipped_workflow(shipped)))
        source = str(document.get("env", {}).get("DRPERF_SOURCE"))
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        current, source = False, ""
    if not current:
        detail = f"{name} does not have the triggers, inputs and run name of this version's"
        return failed("workflow", detail, f"Run `{init} --force-workflows`, commit and push.")
    found = setup.workflow_named(repository, name)
    if found is None or found.state != "active":
        fix = "Enable it, and Actions itself, in the repository's Actions tab."
        return failed("workflow", f"{name} is disabled", fix)
    if files.is_bundle(source) and source not in mirror.git.entries(f"refs/heads/{branch}", source):
        return failed("workflow", f"{source} is not on {branch}", f"Run `git add --force {source}`, commit and push.")
    host, measures = urlsplit(repository.info.html_url).netloc, shipped not in _ON_HOSTED_RUNNERS
    if (is_local(source) and not measures) or _is_private(source, host):
        # A self-hosted runner may have drperf already, or a credential for its source.
        report = failed if b"runs-on: ubuntu-" in content and not is_local(source) else warning
        detail = f"{name} installs drperf from {source}, which GitHub's own runners cannot read"
        return report("workflow", detail, f"Run `{init} --force-workflows --bundle`, commit and push.")
    renew = f"Run `{init} --force-workflows`, commit and push."
    if measures and host == "github.com" and document.get("cache-mode") != "none":
        return warning("workflow", f"{name} lets PR code write the Actions cache", renew)
    if shipped == "drperf-compare.yml" and config.environment.has_wheel_per_commit and b"--only-wait" not in content:
        return failed("workflow", f"{name} does not wait for CI to build the wheels", renew)
    return ok("workflow", f"{name} is active")


def _is_private(source: str, host: str) -> bool:
    """Only a source on this GitHub is tried: whether this machine reaches another host says nothing of a runner."""
    url = urlsplit(source.removeprefix("git+"))
    return url.scheme == "ssh" or (url.netloc == host and not is_public(source))


def _workflow_interface(document: Any) -> object:
    # YAML 1.1 reads the key `on` as true.
    triggers = document.get("on") or document[True]
    inputs = (triggers.get("workflow_dispatch") or {}).get("inputs", {})
    return set(triggers), set(inputs), "inputs.id" in document.get("run-name", "")


def check_runners(repository: Repository, mirror: Mirror, config: Config) -> Iterator[CheckResult]:
    classes = {runner.name: runner.labels for runner in config.runners if runner.kind == "actions"}
    if config.app == ACTIONS_APP:
        classes = _compare_labels(mirror, repository.info.default_branch)
        if not next(runner for runner in config.runners if runner.required).known_device:
            fix = "Add `runners: [{name: fleet, kind: actions, device: cuda}]` to the config, or the same with cpu."
            yield warning("runners", "the config names no device, so a runner with no GPU measures its CPU", fix)
    if not classes:
        yield skipped("runners", "no job runs on GitHub Actions")
        return
    try:
        runners = setup.runners_of(repository)
    except GitHubError as error:
        if not error.refused:
            raise
        yield skipped("runners", "only an administrator may list them", "Set GITHUB_TOKEN to an administrator's token.")
        return
    for name, labels in classes.items():
        wanted = {label.lower() for label in labels}
        matching = [runner for runner in runners if wanted <= {label.name.lower() for label in runner.labels}]
        online = sum(runner.status == "online" for runner in matching)
        if online:
            yield ok("runners", f"{name}: {online} of {len(matching)} online")
        elif matching:
            yield failed("runners", f"{name}: every runner is offline", "Start the runner's service on its machine.")
        else:
            fix = "Add one under Settings, Actions, Runners, unless the organization or GitHub provides it."
            yield warning("runners", f"{name}: the repository has no runner with the labels {', '.join(labels)}", fix)


def _compare_labels(mirror: Mirror, branch: str) -> dict[str, tuple[str, ...]]:
    labels = files.labels_in(mirror.git.read(f"refs/heads/{branch}", files.COMPARE_PATH) or b"")
    return {"compare": tuple(labels)} if labels else {}
