"""`drperf init`: writes the config, the workflows and the App's manifest. It changes nothing on GitHub."""

import json
import re
from pathlib import Path
from typing import get_args

import click

from drperf.bot.install import files
from drperf.bot.install.bundle import bundle
from drperf.bot.install.manifest import manifest, registration_url
from drperf.bot.install.source import detect_source, is_local, is_public, source_of
from drperf.bot.model.config import Config
from drperf.bot.model.github import ACTIONS_APP
from drperf.bot.report.templates import render
from drperf.perf.config import CONFIG_PATH, parse_config
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.model.case import Device

_REMOTE = re.compile(
    r"(?:https?://(?:[^/]*@)?([^/]+)/|(?:ssh://)?[\w.-]+@([\w.-]+)(?::\d+)?[:/])([\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


@click.command("init")
@click.option("--no-server", is_flag=True, help="Write workflows that measure and report by themselves.")
@click.option("--source", metavar="URL|PATH", help="Where workflows install drperf from.  [default: as this one was]")
@click.option(
    "--bundle", "bundled", is_flag=True, help="Commit drperf as a wheel.  [default: if its source is private]"
)
@click.option("--labels", metavar="A,B", help="Measure on the GitHub Actions runners that have these labels.")
@click.option("--device", type=click.Choice(get_args(Device)), help="What is measured.  [default: cuda on runners]")
@click.option("--app", metavar="SLUG", help="The App's name, unique on GitHub.  [default: drperf-OWNER]")
@click.option("--webhook-url", metavar="URL", help="Where GitHub reaches the server. Without it, the server polls.")
@click.option("--personal", is_flag=True, help="The repository's owner is a person, not an organization.")
@click.option("--force", is_flag=True, help="Overwrite files that exist.")
@click.option("--force-workflows", is_flag=True, help="Overwrite only the workflows, as after an upgrade.")
def command(
    no_server: bool,
    source: str | None,
    bundled: bool,
    labels: str | None,
    device: Device | None,
    app: str | None,
    webhook_url: str | None,
    personal: bool,
    force: bool,
    force_workflows: bool,
) -> None:
    """Set this repository up: a config with a working example, the workflows, and the App's manifest."""
    top = Git(Path.cwd()).ask("rev-parse", "--show-toplevel")
    if not top:
        raise InputError("`init` works inside a git checkout. Change to the repository that is to be measured.")
    if no_server and (app or webhook_url):
        raise InputError("--no-server has no App and no webhook. Leave out --app and --webhook-url.")
    if bundled and source:
        raise InputError("--bundle is in place of --source. Give one of them.")
    root = Path(top)
    host, repository = _origin(root)
    owner = repository.partition("/")[0]
    slug = ACTIONS_APP if no_server else _slug(app or f"drperf-{owner}"[:34].replace("_", "-").replace(".", "-"))
    wanted, hook = _labels(labels), _webhook(webhook_url)
    source, wheel = _source(source, bundled)
    names = files.WITH_NO_SERVER if no_server else files.WITH_SERVER
    if no_server and not wanted:
        earlier = root / files.COMPARE_PATH
        wanted = files.labels_in(earlier.read_bytes() if earlier.is_file() else b"") or ["self-hosted"]
    device = device or ("cuda" if wanted else None)
    contents = {CONFIG_PATH: files.config(slug, not no_server, wanted, device)}
    if force or not (root / CONFIG_PATH).exists():
        contents[files.EXAMPLE_PATH] = files.example()
    waits = not force and _needs_wheels(root)
    contents |= {f"{files.WORKFLOWS}/{name}": files.workflow(name, source, wanted, host, waits) for name in names}
    registration = None
    if not no_server:
        described = manifest(slug, f"https://{host}/{repository}", hook)
        contents[files.MANIFEST_PATH] = json.dumps(described, indent=2) + "\n"
        registration = registration_url(f"https://{host}", None if personal else owner, described)
    for name, content in contents.items():
        click.echo(_write(root, name, content.encode(), force or (force_workflows and _is_of_workflows(name))))
    if wheel:
        click.echo(_write(root, source, wheel, force or force_workflows))
    steps = render(
        "init/next.txt",
        source=source,
        local=is_local(source),
        bundled=bool(wheel),
        registration=registration,
        manifest=files.MANIFEST_PATH,
        app=slug,
        webhook=webhook_url,
        repository=repository,
        labels=wanted,
        device=device,
        api_option=_api_option(host),
    )
    click.echo(f"\n{steps}")


def _source(given: str | None, bundled: bool) -> tuple[str, bytes | None]:
    """Return where workflows install drperf from, and the wheel to write there if it is bundled."""
    if given is not None:
        return source_of(given), None
    detected = None if bundled else detect_source()
    return (detected, None) if detected and is_public(detected) else bundle()


def _needs_wheels(root: Path) -> bool:
    """Return whether the config that is there already measures wheels which CI builds."""
    try:
        config = parse_config((root / CONFIG_PATH).read_bytes(), CONFIG_PATH, Config)
    except (OSError, InputError):
        return False
    return config.environment.has_wheel_per_commit


def _is_of_workflows(name: str) -> bool:
    return name.startswith(files.WORKFLOWS) or files.is_bundle(name)


def _origin(root: Path) -> tuple[str, str]:
    """Return the host and owner/name of the `origin` remote, or placeholders."""
    found = _REMOTE.fullmatch(Git(root).ask("remote", "get-url", "origin") or "")
    if found is None:
        return "github.com", "OWNER/NAME"
    host = found[1] or found[2]
    return "github.com" if host == "ssh.github.com" else host, found[3]


def _api_option(host: str) -> str:
    if host == "github.com":
        return ""
    return f" --api-url https://api.{host}" if host.endswith(".ghe.com") else f" --api-url https://{host}/api/v3"


def _slug(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{0,33}", name):
        raise InputError(f"--app: {name!r} is no App's slug. Use up to 34 letters, digits and hyphens.")
    return name.lower().rstrip("-")


def _labels(text: str | None) -> list[str]:
    labels = [label.strip() for label in (text or "").split(",") if label.strip()]
    if text is not None and not (labels and all(re.fullmatch(r"[\w.:=/+ -]+", label) for label in labels)):
        raise InputError(f"--labels: {text!r} is not a list of runner labels. Write it like self-hosted,h100.")
    return labels


def _webhook(url: str | None) -> str | None:
    if url is None:
        return None
    if not re.fullmatch(r"https?://\w\S*", url):
        raise InputError(f"--webhook-url: `{url}` is not a URL. Write it like https://drperf.example.com/webhook.")
    return url.rstrip("/").removesuffix("/webhook") + "/webhook"


def _write(root: Path, name: str, content: bytes, force: bool) -> str:
    path = root / name
    try:
        if path.exists() and path.read_bytes() == content:
            return f"same   {name}"
        if (path.exists() or path.is_symlink()) and not force:
            flag = "--force-workflows" if _is_of_workflows(name) else "--force"
            return f"kept   {name} (it differs; {flag} overwrites it)"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    return f"wrote  {name}"
