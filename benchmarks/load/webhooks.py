"""A minute of webhooks against `drperf serve`, while it works on them, against `/healthz` before and meanwhile."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from urllib.parse import urlsplit

import numpy as np
from sqlalchemy import func, select

from benchmarks.load.scale import peak_memory
from benchmarks.load.site import Site
from drperf.bot.demo.fake_github.webhooks import sign
from drperf.bot.store import schema

RATE, SECONDS, PROBES_A_SECOND = 20, 60, 5
# In every twenty. Each of the first two kinds leaves a row of its own, by which a loss would show.
MIX = ("issue_comment", *["pull_request"] * 9, *["push"] * 5, *["check_run"] * 5)
_PROBE = b"GET /healthz HTTP/1.1\r\nHost: drperf\r\nConnection: close\r\n\r\n"


def report(site: Site) -> None:
    github, key = site.github, site.data / "key.pem"
    hooks = list(islice(_webhooks(site), RATE * SECONDS))
    site.stop_server()
    os.sync()  # or the server's first flush would pay for writing a year of history
    # The server that follows runs on the real clock.
    site.clock.lead = 0
    key.write_text(github.private_key)
    options = {"app-id": github.app_id, "private-key": key, "api-url": github.api_url, "data": site.data, "port": 0}
    options["webhook-secret"] = github.webhook_secret
    log = site.data / "log"
    command = [
        sys.executable,
        "-m",
        "drperf.bot.cli",
        "serve",
        *(f"--{name}={value}" for name, value in options.items()),
    ]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
        try:
            while server.poll() is None and '"url"' not in log.read_text():
                time.sleep(0.1)
            port = urlsplit(next(json.loads(x)["url"] for x in log.read_text().splitlines() if '"url"' in x)).port
            # From another process, since the stand-in keeps this one busy.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                alone, _ = pool.submit(_send_all, port or 0, [_PROBE] * RATE * SECONDS).result()
                site.take_requests()
                answers, probes = pool.submit(_send_all, port or 0, [request for _, request in hooks]).result()
            memory = peak_memory(server.pid)
        finally:
            server.kill()
    heads = select(func.count()).where(schema.heads.c.commit.startswith("f" * 20))
    commands = select(func.count()).where(schema.commands.c.name.like("comment-1______"))
    rows = sum(site.store.database.read(query)[0][0] for query in (heads, commands))
    expected = sum(name in ("issue_comment", "pull_request") for name, _ in hooks)
    print(f"### {site.size.name}\n\nAccepted: {sum(status == 202 for status, _ in answers)} of {len(hooks)}")
    print(f"Rows found after a SIGKILL: {rows} of {expected}")
    print(f"/healthz failed: {sum(status != 200 for status, _ in alone + probes)} times\n")
    print("| | Median (ms) | p99 (ms) | The webhooks' p99 over it |\n|---|---|---|---|")
    ours = np.percentile([ms for _, ms in answers], 99)
    for name, some in (("Webhooks", answers), ("/healthz between them", probes), ("/healthz in their place", alone)):
        median, p99 = np.percentile([ms for _, ms in some], [50, 99])
        print(f"| {name} | {median:.1f} | {p99:.1f} | {ours / p99:.2f} |")
    worked = sum("/pulls/" in request.path for request in site.take_requests())
    print(f"\nPRs read meanwhile: {worked}. Peak memory: {memory} MB\n", flush=True)


def _webhooks(site: Site) -> Iterator[tuple[str, bytes]]:
    """Copies of the stand-in's own events, each about another PR."""
    stack = site.large.stacks[0]
    site.large.push(stack)
    site.repo.comment(stack[0].number, "visitor", "@bot help")
    site.repo.add_check(stack[0].head_sha, "lint", "success")
    patterns = {event.name: event.payload for event in site.github.events}
    site.github.flush()
    for index, name in enumerate(cycle(MIX)):
        payload, number = patterns[name], site.dice.randint(1, site.size.pulls)
        if name == "pull_request":
            pull = payload["pull_request"]
            head = pull["head"] | {"sha": f"{'f' * 20}{index:020x}"}
            payload = payload | {"pull_request": pull | {"number": number, "head": head}}
        elif name == "push":
            payload = payload | {"ref": f"refs/heads/gh/author/{number}/head"}
        elif name == "issue_comment":
            payload = payload | {"comment": payload["comment"] | {"id": 10**6 + index}}
        body = json.dumps(payload).encode()
        headers = {
            "Host": "drperf",
            "Connection": "close",
            "Content-Length": len(body),
            "X-GitHub-Event": name,
            "X-GitHub-Delivery": index,
            "X-Hub-Signature-256": sign(site.github.webhook_secret, body),
        }
        lines = ["POST /webhook HTTP/1.1", *(f"{key}: {value}" for key, value in headers.items()), "", ""]
        yield name, "\r\n".join(lines).encode() + body


def _send_all(port: int, hooks: Sequence[bytes]) -> list[list[tuple[int, float]]]:
    """Each status and its milliseconds, counted from when it was due, so that a slow server cannot slow the sender."""

    async def send(request: bytes, due: float) -> tuple[int, float]:
        await asyncio.sleep(due - time.monotonic())
        try:
            # GitHub waits this long.
            async with asyncio.timeout(10):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.write(request)
                status = int((await reader.read()).split()[1])
                writer.close()
        except (OSError, IndexError):
            status = 0
        return status, 1000 * (time.monotonic() - due)

    async def both() -> list[list[tuple[int, float]]]:
        start = time.monotonic() + 2
        streams = ((hooks, RATE), ([_PROBE] * PROBES_A_SECOND * SECONDS, PROBES_A_SECOND))
        sent = (asyncio.gather(*(send(one, start + n / rate) for n, one in enumerate(some))) for some, rate in streams)
        return await asyncio.gather(*sent)

    return asyncio.run(both())
