"""One server for all the tests of pages, on which a short history has been played."""

from types import SimpleNamespace

import pytest
import requests

from drperf.perf.model.evidence import Program
from tests.e2e.simulation import FastClock, Fleet
from tests.e2e.world import Bot, Project, config, effect, harmless, slow_down
from tests.fake_github import FakeGitHub

TOKEN = "a-token-of-this-test"
HOSTILE = "=<img src=x onerror=alert(1)>"


def described(taken):
    """Gives the simulated samples a speedup, costs and a program, all of which follow the latency."""

    def describe(sample):
        if not sample.turns_ms:
            return sample.model_copy(update={"fault": sample.fault.model_copy(update={"log": f"Traceback {HOSTILE}"})})
        ms = sample.turns_ms[0][0]
        program = Program(code="mm(x)\n" + "copy_(x)\n" * (ms > 10.5))
        return sample.model_copy(update={"speedup": 20 / ms, "compile_s": 30, "memory_mb": 100, "program": program})

    return taken.model_copy(update={"samples": tuple(map(describe, taken.samples))})


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """Trunk's fourth commit speeds `decoder` up. Then a stack slows `encoder`, and its top PR breaks a case."""
    folder, clock, fleet = tmp_path_factory.mktemp("site"), FastClock(), Fleet()
    fleet.tamper = described
    with FakeGitHub(folder / "github", clock=clock.now) as github:
        bot = Bot(github, fleet, clock, folder)
        bot.start(dashboard_token=TOKEN)
        quarantine = [{"case": "decoder", "metric": "memory", "reason": "the allocator", "until": "2999-01-01"}]
        project = Project(bot, config(("encoder", "decoder", HOSTILE), {"trunk": True}, quarantine=quarantine))
        github.create_repository("acme/open", {"README": "Public\n"})
        bot.settle()
        trunk = [project.repo.trunk_sha]
        for files in (harmless(), harmless(), slow_down("decoder", -0.1), harmless(), harmless()):
            trunk.append(project.repo.push_to_trunk(f"Commit {len(trunk) + 1} {HOSTILE}", files))
            bot.settle()
        lower = project.open_pull(slow_down("encoder", 0.1, mode="unbacked"))
        upper = project.open_pull(effect(HOSTILE, error=f"no kernel {HOSTILE}"), base=lower.live.head)
        waived = project.open_pull(slow_down("encoder", 0.2, mode="backed"))
        bot.settle()
        waived.command(f'@bot waive encoder --reason "worth it {HOSTILE}"')
        home = f"{bot.server.url}/repos/acme/models"

        def get(path, **query):
            return requests.get(home + path, query, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)

        yield SimpleNamespace(bot=bot, home=home, get=get, trunk=trunk, lower=lower, upper=upper, waived=waived)
        bot.stop()
