"""`drperf doctor`."""

import sys
from pathlib import Path
from typing import Any, get_args

import click

from drperf.bot.cli.connection import is_repository_name, repository_options, token_from_environment
from drperf.bot.cli.flags import server_option, write_json
from drperf.bot.cli.outputs import json_option
from drperf.bot.install.doctor import Doctor, DoctorOptions
from drperf.bot.report.escape import for_terminal, one_line
from drperf.perf.errors import InputError
from drperf.perf.model.case import Device

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


@click.command("doctor")
@repository_options
@server_option("--app-id", metavar="ID", help="The App's ID.")
@server_option("--private-key", type=click.Path(path_type=Path), help="The App's private key file.")
@server_option("--webhook-secret", metavar="SECRET", help="The server's webhook secret, if it has one.")
@server_option("--database-url", metavar="URL", help="The server's database, if it is not SQLite.")
@server_option("--data", default="drperf-data", type=click.Path(path_type=Path), help="The server's folder.")
@server_option("--no-isolation", is_flag=True, help="The server runs with this flag.")
@click.option("--python", metavar="PATH", help="The interpreter whose torch is measured.")
@click.option("--machine", is_flag=True, help="Check only this machine's git, compiler and device, as on a runner.")
@click.option("--device", type=click.Choice(get_args(Device)), help="With --machine: that of the runner's class.")
@json_option
def command(machine: bool, device: Device | None, json_file: Path | None, **options: Any) -> None:
    """Check the set-up, and give the fix for each fault. It changes nothing, and exits 1 where a check fails.

    Run it with the server's options or environment. With no server, set GITHUB_TOKEN instead. An administrator's
    GITHUB_TOKEN also lets it see the runners.
    """
    if options["repo"] is not None and not is_repository_name(options["repo"]):
        raise InputError(f"--repo: `{options['repo']}` is not OWNER/NAME.")
    if device and not machine:
        raise InputError("--device goes with --machine. Otherwise the config names each class's device.")
    doctor = Doctor(DoctorOptions(token=token_from_environment(), **options))
    checkup = doctor.check_machine(device) if machine else doctor.check_all()
    for check in checkup.checks:
        status = click.style(f"{check.status:<8}", fg=_COLOURS[check.status])
        click.echo(f"{status} {check.topic:<12} {for_terminal(one_line(check.detail))}")
        if check.fix:
            click.echo(f"{'':<21} Fix: {check.fix}")
    write_json(json_file, checkup.model_dump_json(indent=2))
    sys.exit(0 if checkup.ok else 1)
