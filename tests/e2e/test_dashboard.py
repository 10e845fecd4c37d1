"""What the bot's work leaves on the dashboard, and the links that lead there."""

import html
import re

import pytest
import requests

from drperf.bot.clock import DAY
from drperf.bot.server import Server
from drperf.perf.formats.native import saved_of
from drperf.perf.model.comparison import Waiver
from drperf.perf.model.results import Results
from tests.bot.web.conftest import TOKEN, reader, rows_of, text_of
from tests.e2e.world import Project, config, effect, harmless, slow_down


def record(bot, project):
    totals = bot.desk(project.repo).store.verdicts.totals(0)
    return {kind: count for kind, count in totals.items() if count}


def test_the_comment_and_the_check_link_to_a_page_that_outlives_the_pr(bot, project):
    pull = project.open_pull(harmless())
    bot.settle()
    assert "Dashboard" not in pull.comment
    assert "--dashboard-token" in requests.get(f"{bot.server.url}/repos/acme/models", timeout=60).text

    bot.restart(public_url="https://perf.invalid", dashboard_token=TOKEN)
    pull.push(harmless())
    bot.settle()
    path = f"/repos/acme/models/pulls/{pull.number}"
    assert f"[Dashboard](https://perf.invalid{path})" in pull.comment
    assert f"(https://perf.invalid{path})" in pull.checks[-1].summary
    assert pull.checks[-1].details_url == f"https://perf.invalid{path}"

    project.repo.merge(pull.number)
    bot.settle()
    page = requests.get(bot.server.url + path, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60).text
    assert ", merged" in page and "Merged: No Failures" in page


def test_the_dashboard_can_be_closed_to_strangers_or_turned_off(bot, github):
    github.create_repository("acme/open", {"README": "Public\n"})
    bot.settle()
    statuses = []
    for dashboard in ("auto", "token", "off"):
        bot.restart(dashboard=dashboard, dashboard_token=TOKEN)
        statuses.append(requests.get(f"{bot.server.url}/repos/acme/open", timeout=60).status_code)
    assert statuses == [200, 401, 404]


def test_the_record_counts_each_block_once_with_what_came_of_it(bot, fleet):
    project = Project(bot, config(["encoder"]))
    fleet.deaths = 3
    lost = project.open_pull(harmless())
    bot.settle()
    assert record(bot, project) == {("no_result", "standing"): 1}
    lost.command("@bot benchmark")

    slow = project.open_pull(slow_down("encoder", 0.1, name="slow"))
    project.open_pull(harmless(), base=slow.live.head, draft=True)
    bot.settle()
    slow.command("@bot waive encoder --reason 'worth it'")
    assert record(bot, project) == {("no_result", "rerun"): 1, ("blocked", "waived"): 1}
    slow.command("@bot unwaive encoder")
    assert record(bot, project) == {("no_result", "rerun"): 1, ("blocked", "standing"): 1}

    slow.push(slow_down("encoder", 0.2, name="slow"))
    bot.settle()
    project.repo.close(slow.number)
    bot.settle()
    assert record(bot, project) == {("no_result", "rerun"): 1, ("blocked", "pushed"): 1, ("blocked", "closed"): 1}


@pytest.mark.parametrize(("cause", "counts"), [("compile", "2/2 → 1/2"), ("missing", "1/1 → 1/1")])
def test_the_pass_rate_is_of_the_cases_that_both_commits_have(bot, project, cause, counts):
    bot.restart(dashboard_token=TOKEN)
    pull = project.open_pull(effect("decoder", error="gone", cause=cause))
    bot.settle()
    query = {"left": project.repo.trunk_sha, "right": f"#{pull.number}"}
    address = f"{bot.server.url}/repos/acme/models/compare"
    assert counts in requests.get(address, query, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60).text


def test_the_download_of_a_lower_pr_is_read_as_that_prs(bot, project):
    bot.restart(dashboard_token=TOKEN)
    lower, _ = project.submit_stack(harmless(), slow_down("encoder", by=0.5))
    bot.settle()
    url = f"{bot.server.url}/repos/acme/models/pulls/{lower.number}/results.json"
    results = Results.model_validate_json(
        requests.get(url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60).content
    )
    assert [tree.tree for tree in results.trees] == [project.tree("main"), lower.tree]
    assert saved_of(results).commit == lower.live.head_sha


def test_logging_out_ends_that_session_on_every_server_and_after_a_restart(bot, project, clock):
    def log_in():
        answer = requests.post(f"{bot.server.url}/login", {"token": TOKEN}, allow_redirects=False, timeout=60)
        return answer.cookies.get_dict()

    def statuses(server):
        page = f"{server.url}/repos/acme/models"
        return [requests.get(page, cookies=cookies, timeout=60).status_code for cookies in (copied, other)]

    bot.restart(dashboard_token=TOKEN)
    bot.settle()
    copied, other = log_in(), log_in()
    with Server(bot.server.settings, {}, clock) as second:
        assert statuses(second) == [200, 200]
        requests.post(f"{bot.server.url}/logout", cookies=copied, timeout=60)
        assert statuses(bot.server) == statuses(second) == [401, 200]
    bot.restart(dashboard_token=TOKEN)
    assert statuses(bot.server) == [401, 200]
    clock.sleep(31 * DAY)
    assert statuses(bot.server) == [401, 401]


def test_a_paged_list_is_filtered_and_sorted_as_a_whole(bot, project):
    def get(address):
        page = requests.get(bot.server.url + address, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60).text
        links = {words: html.unescape(link) for link, words in re.findall(r'<a href="([^"]+)">([^<]+)', page)}
        return [int(words[1:]) for words in links if words.startswith("#")], links

    bot.restart(dashboard_token=TOKEN)
    bot.settle()
    waivers = bot.desk(project.repo).store.waivers
    for number in range(1, 61):
        waivers.add(number, "w", Waiver(by="maintainer", reason="needle" if number == 1 else "hay"), number)

    assert get("/repos/acme/models/waivers?waivers.filter=Needle+everything")[0] == [1]
    _, links = get("/repos/acme/models/waivers?waivers.filter=hay")
    _, links = get(links["PR"])
    ascending, links = get(links["PR"])
    assert ascending + get(links["Next →"])[0] == list(range(2, 61))


def test_trunk_follows_a_failure_from_its_range_of_commits_to_its_repair(bot, fleet):
    def trunk():
        return text_of(reader(bot, "acme/models")["get"]("/trunk"))

    bot.restart(dashboard_token=TOKEN)
    project = Project(bot, config(["encoder"], {"trunk": True, "bisect": False}, modes=["backed"]))
    good = project.repo.trunk_sha
    bot.settle()
    project.repo.push_to_trunk("Break it", effect("encoder", name="fault", error="no kernel"))
    bad = project.repo.push_to_trunk("Innocent", harmless())
    bot.settle()
    assert re.search(rf"failing since {good[:7]}\.\.{bad[:7]} .* UTC 2 commits .* no kernel", trunk())
    assert "Innocent" not in trunk()

    fleet.shows = 0
    repair = project.repo.push_to_trunk("Repair it", slow_down("encoder", 0, name="fault"))
    bot.run_for(30)
    assert f"Trunk has since moved to {repair[:7]}" in trunk() and "Failing (1)" in trunk()
    fleet.shows = None
    bot.settle()
    assert "since" not in trunk() and "encoder backed" in trunk()


def test_a_waiver_is_followed_until_it_is_withdrawn(bot):
    def state():
        (row,) = rows_of(reader(bot, "acme/models")["get"]("/waivers"))
        return re.match(r"#\d+ (.*) encoder", row)[1]

    bot.restart(dashboard_token=TOKEN)
    project = Project(bot, config(["encoder"], modes=["backed"]))
    pull = project.open_pull(effect("encoder", name="fault", error="no kernel"))
    bot.settle()
    pull.command("@bot waive encoder --reason known")
    states = [state()]
    for files in (effect("encoder", name="fault", error="bad stride"), slow_down("encoder", 0, name="fault")):
        pull.push(files)
        bot.settle()
        states.append(state())
    pull.command("@bot unwaive encoder")
    assert [*states, state()] == ["holds", "lapsed: fails differently", "not needed", "withdrawn"]


def test_the_bots_own_bisections_name_their_culprits_and_are_no_runs_of_trunk(bot):
    bot.restart(dashboard_token=TOKEN)
    project, get = Project(bot, config(auto={"trunk": True}, modes=["backed"])), reader(bot, "acme/models")["get"]
    bot.settle()
    project.repo.push_to_trunk("Innocent", harmless())
    slow = project.repo.push_to_trunk("Slow it", slow_down("encoder", 0.5))
    broken = project.repo.push_to_trunk("Break it", effect("decoder", error="no kernel"))
    project.repo.push_to_trunk("Innocent", harmless())
    bot.settle()

    page = text_of(get("/trunk"))
    assert re.search(rf"failing since {broken[:7]} .* UTC 4 commits Culprit: {broken[:7]} Break it", page)
    assert f"slower since {slow[:7]} , not yet confirmed by later runs 4 commits Culprit: {slow[:7]} Slow it" in page
    assert "2 runs, from" in page and "Innocent" not in page
    assert "a regression on trunk" in text_of(get("/queue", state="done"))
