"""One server for all the tests of pages, on which short histories have been played."""

import gzip
import html
import re
from types import SimpleNamespace
from urllib.parse import urljoin

import pytest
import requests
import yaml

from drperf.bot.model.bisections import Blame
from drperf.perf.config import CONFIG_PATH
from drperf.perf.model.bisection import Hunk
from drperf.perf.model.evidence import Program
from drperf.perf.model.results import Results
from tests.e2e.simulation import FastClock, Fleet
from tests.e2e.world import Bot, Project, config, effect, harmless, slow_down
from tests.fake_github import FakeGitHub
from tests.release.releases import FIXTURES

TOKEN = "a-token-of-this-test"
HOSTILE = "=<img src=x onerror=alert(1)>"
LONG_ERROR = "no kernel: build with " + " or ".join(f"--use-the-{'very-' * count}old-compiler" for count in range(4))


def described(taken):
    """Gives the simulated samples a speedup, costs and a program, all of which follow the latency."""

    def describe(sample):
        if not sample.turns_ms:
            return sample.model_copy(update={"fault": sample.fault.model_copy(update={"log": f"Traceback {HOSTILE}"})})
        ms = sample.turns_ms[0][0]
        program = Program(code="mm(x)\n" + "copy_(x)\n" * (ms > 10.5))
        return sample.model_copy(update={"speedup": 20 / ms, "compile_s": 30, "memory_mb": 100, "program": program})

    return taken.model_copy(update={"samples": tuple(map(describe, taken.samples))})


def text_of(response):
    assert response.status_code == 200, response.text
    return _plain(response.text.partition("<main>")[2].partition("</main>")[0])


def links(response):
    return [urljoin(response.url, html.unescape(link)) for link in re.findall(r'href="([^"]+)"', response.text)]


def follow(site, response, part):
    return site.get(next(link for link in links(response) if part in link).removeprefix(site.home))


def rows_of(response):
    """The text of each row of the page's tables."""
    return [_plain(row) for row in re.findall(r"<tr[^>]*>\s*<td.*?</tr>", response.text, re.DOTALL)]


def _plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def reader(bot, name):
    """A repository's address, and a function that gets one of its pages."""
    home = f"{bot.server.url}/repos/{name}"

    def get(path, **query):
        return requests.get(home + path, query, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)

    return {"home": home, "get": get}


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
        pulls = {"lower": lower, "upper": upper, "waived": waived}
        yield SimpleNamespace(bot=bot, trunk=trunk, **pulls, **reader(bot, "acme/models"))
        bot.stop()


@pytest.fixture(scope="package")
def compiled():
    """Results of real compiles: a stack whose first commit is slower, and whose second recompiles."""
    results = Results.model_validate_json(gzip.decompress((FIXTURES / "0.2.0" / "compare.json.gz").read_bytes()))
    samples = [sample for taken in results.rounds for sample in taken.samples]
    base, slower = results.comparison.pairs[0].base, results.comparison.pairs[0].head
    programs = [next(s.program for s in samples if s.tree == tree and s.program) for tree in (base, slower)]
    fault = next(trial.fault for sample in samples for trial in sample.trials if trial.fault and trial.fault.log)
    return SimpleNamespace(results=results, programs=programs, fault=fault)


@pytest.fixture(scope="package")
def with_real_output(site, compiled):
    """From here on, simulated samples carry the code that Inductor generated, and failures a real log."""

    def describe(sample):
        if not sample.turns_ms:
            return sample.model_copy(update={"fault": sample.fault.model_copy(update={"log": compiled.fault.log})})
        program = compiled.programs[sample.turns_ms[0][0] > 10.5]
        return sample.model_copy(update={"compile_s": 30, "memory_mb": 100, "program": program})

    site.bot.fleet.tamper = lambda taken: taken.model_copy(update={"samples": tuple(map(describe, taken.samples))})


@pytest.fixture(scope="package")
def watched(site, with_real_output):
    """Thirteen runs of trunk, in which each case is named after what happens to it. Only h100 has been bisected."""
    names = ("recent", "creeps", "ranged", "crashes", "never_ran", "resized")

    def policy(batch):
        runners = [{"name": "local"}, {"name": "h100", "kind": "actions", "labels": ["h100"], "device": "cpu"}]
        files = config(names, {"trunk": True, "bisect": False}, runners=runners, modes=["backed"])
        keys = yaml.safe_load(files[CONFIG_PATH])
        keys["cases"][-1]["sizes"] = {"batch": batch}
        return {CONFIG_PATH: yaml.safe_dump(keys)}

    bot = site.bot
    bot.fleet.noise = dict.fromkeys(names, 0.0005)
    project = Project(bot, policy(8) | effect("never_ran", error="no such operator"), "acme/watched")
    runs = {1: project.repo.trunk_sha}
    bot.settle()
    changes = {8: policy(16), 11: effect("crashes", error=f"no kernel {HOSTILE}"), 12: slow_down("recent", 0.5)}
    for run in range(2, 14):
        if run == 5:
            guilty = project.repo.push_to_trunk("Copy the weights", slow_down("ranged", 0.2))
            project.repo.push_to_trunk("Fix a typo", harmless())
        files = changes.get(run, harmless()) | (slow_down("creeps", 0.008) if 4 <= run <= 10 else {})
        runs[run] = project.repo.push_to_trunk(f"Push {run}", files)
        bot.settle()
    store = bot.desk(project.repo).store
    h100 = next(key for key in store.points.runners() if key.startswith("h100"))
    # The bisections began from wider ranges than the steps' own.
    about = {"runner": h100, "mode": "backed", "metric": "latency", "good": runs[1], "bad": runs[13]}
    about |= {"pull": 7, "change": 0.2, "interval": (0.19, 0.21), "hunks": [Hunk(file="src/model.py", line=12)]}
    for case, commit, parent in (("ranged", guilty, runs[4]), ("creeps", runs[6], runs[5])):
        title = f"Copy the weights {HOSTILE}"
        cell = next(key for key in store.points.get(h100, "latency", [13])[0].readings() if key.startswith(case))
        store.bisections.blame(Blame(**about, cell=cell, case=case, commit=commit, parent=parent, title=title))
    return SimpleNamespace(runs=runs, guilty=guilty, h100=h100, **reader(bot, "acme/watched"))


@pytest.fixture(scope="package")
def reviewed(site, with_real_output):
    """PRs that are named after what happens to them."""
    bot = site.bot
    project = Project(bot, config(["encoder"]), "acme/reviewed")
    guilty, innocent = project.submit_stack(slow_down("encoder", 0.1), harmless())
    names = ("holds", "outgrown", "pushed", "merged")
    waived = {name: project.open_pull(slow_down("encoder", 0.1, mode="backed", name=name)) for name in names}
    broken = project.open_pull(effect("encoder", error=LONG_ERROR, mode="backed"))
    bot.settle()
    for name, pull in waived.items():
        pull.say(f"@bot waive {'--all' if name == 'pushed' else 'encoder'} --reason because")
    bot.settle()
    waived["outgrown"].push(slow_down("encoder", 0.3, mode="backed", name="outgrown"))
    waived["pushed"].push(harmless())
    draft = project.open_pull(harmless(), draft=True)
    bot.settle()
    bot.fleet.shows = 0
    closed = project.open_pull(harmless())
    bot.run_for(60)
    project.repo.close(closed.number)
    bot.fleet.shows = None
    base = project.repo.trunk_sha
    project.repo.merge(waived["merged"].number)
    bot.settle()
    pulls = {"guilty": guilty, "innocent": innocent, "broken": broken, "draft": draft, "closed": closed, **waived}
    return SimpleNamespace(base=base, **pulls, **reader(bot, "acme/reviewed"))
