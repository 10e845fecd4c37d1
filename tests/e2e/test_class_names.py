"""People see a runner class's name, and the digest in its key only where they need it."""

import re

import requests

from tests.e2e.world import Project, config, harmless

TOKEN = "a-token-of-this-test"


def test_pages_show_a_digest_only_to_tell_two_kinds_of_machine_apart(bot):
    def text(path, **query):
        url = f"{bot.server.url}/repos/acme/models{path}"
        answer = requests.get(url, query, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
        answer.raise_for_status()
        return re.sub("<[^>]*>", " ", answer.text)

    def on(label):
        return config(auto={"trunk": True}, runners=[{"name": "gpu", "kind": "actions", "labels": [label]}])

    bot.restart(dashboard_token=TOKEN)
    project = Project(bot, on("h100"))
    first = project.repo.trunk_sha
    bot.settle()
    second = project.repo.push_to_trunk("Land", harmless())
    pull = project.open_pull(harmless())
    bot.settle()
    for shown in map(text, ("/trunk", "/compare", f"/pulls/{pull.number}")):
        assert "encoder" in shown and "gpu" in shown and "gpu@" not in shown
    assert "encoder" in text("/trunk", runner="gpu") and "encoder" in text("/compare", runner="gpu")

    project.repo.push_to_trunk("Move", on("a100"))
    bot.settle()
    assert len(set(re.findall("gpu@[0-9a-f]{8}", text("/compare", left=first, right=second)))) == 2
