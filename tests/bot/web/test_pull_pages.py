"""What the pages say about PRs that inherit a failure, were waived, or have ended."""

import csv
import io
import re
from statistics import median

import pytest
import requests

from drperf.bot.model.jobs import JobPriority
from drperf.bot.report.templates import labels
from tests.bot.web.conftest import follow, links, rows_of, text_of


def test_an_inherited_slowdown_leads_to_the_guilty_prs_rounds(reviewed):
    guilty, innocent = (f"/pulls/{pull.number}/cells/" for pull in (reviewed.guilty, reviewed.innocent))
    page = reviewed.get(f"/pulls/{reviewed.innocent.number}")
    by_name = re.findall(r'<a href="([^"]+)" data-keeps>(?:<b>)?encoder', page.text)
    assert len(by_name) == 4 and all(guilty in link for link in by_name)
    rounds = text_of(follow(reviewed, page, guilty))
    assert "NEW FAILURE" in rounds and "+extern_kernels.addmm(" in rounds and "identical" not in rounds
    own = follow(reviewed, page, innocent)
    assert f"This verdict comes from #{reviewed.guilty.number} : see its rounds" in text_of(own)
    assert any(guilty in link for link in links(own))


def test_each_waiver_says_whether_it_holds(reviewed):
    def states(**query):
        found = (
            re.match(r"#(\d+) (.*?) (?:encoder|everything)", row) for row in rows_of(reviewed.get("/waivers", **query))
        )
        return {int(row[1]): row[2] for row in found}

    lapsed = {reviewed.outgrown.number: "lapsed: outgrown", reviewed.pushed.number: "lapsed: new push"}
    assert states() == {reviewed.holds.number: "holds", reviewed.merged.number: "PR merged", **lapsed}
    assert states(**{"waivers.filter": "lapsed"}) == lapsed


@pytest.mark.parametrize(
    ("ending", "headline"),
    [("closed", "Closed before it was judged: 2 Unfinished"), ("merged", "Merged: Passed (1 Waived")],
)
def test_a_pr_that_has_ended_is_worded_in_the_past(reviewed, ending, headline):
    path = f"/pulls/{getattr(reviewed, ending).number}"
    page = reviewed.get(path)
    texts = [text_of(page), text_of(reviewed.get("", state="closed")), reviewed.get(f"{path}/report.md").text]
    assert all(headline in text for text in texts)
    for text in (*texts, text_of(follow(reviewed, page, "/cells/"))):
        # "Pending" is also a choice in the list's form.
        assert not re.search(r"being measured|merge normally|pending|PENDING|\d Pending", text)


def test_a_draft_is_not_said_to_be_under_way(reviewed):
    page = text_of(reviewed.get(f"/pulls/{reviewed.draft.number}"))
    assert "Drafts are not measured" in page and "still being measured" not in page


def test_one_view_has_every_pr_that_cannot_merge(reviewed):
    listed = rows_of(follow(reviewed, reviewed.get(""), "cannot_merge"))
    names = ("guilty", "innocent", "outgrown", "pushed", "broken", "draft")
    assert {row.split()[0] for row in listed} == {f"#{getattr(reviewed, name).number}" for name in names}


def test_compare_takes_branches_where_trunk_has_no_runs(reviewed):
    page = text_of(reviewed.get("/compare", left="main", right=reviewed.holds.live.head))
    assert f"main stands for {reviewed.base[:7]} , the PR's merge base" in page and "were measured together" in page


def test_intervals_are_in_the_text(reviewed):
    rows = rows_of(reviewed.get(f"/pulls/{reviewed.guilty.number}"))
    findings = [f for f in reviewed.guilty.report.findings if f.interval and f.scope == "own"]
    assert {"latency", "gap"} <= {finding.metric for finding in findings}
    for finding in findings:
        (row,) = (row for row in rows if row.startswith(f"encoder {finding.mode} "))
        assert f"[{finding.interval[0]:+.1%}, {finding.interval[1]:+.1%}]" in row


def test_the_calls_say_which_side_they_are_of(reviewed):
    pull = reviewed.innocent
    calls = list(csv.DictReader(io.StringIO(reviewed.get(f"/pulls/{pull.number}/calls.csv").text)))
    sides = {"merge_base": pull.report.merge_base, "base": pull.report.base, "head": pull.report.head}
    assert {(call["side"], call["tree"], call["commit"]) for call in calls} == {
        (side, tree.tree, tree.commit) for side, tree in sides.items()
    }
    latencies = [median(float(call["latency_ms"]) for call in calls if call["side"] == side) for side in sides]
    assert latencies == pytest.approx([10, 11, 11], rel=0.02)


@pytest.mark.parametrize("path", ["/pulls/99", "/trunk?metric=none", "/nowhere"])
def test_an_error_page_has_the_navigation_only_for_those_who_may_see_it(site, path):
    page = site.get(path)
    assert page.status_code in (400, 404) and f"{site.home}/waivers" in links(page)
    assert "<nav>" not in requests.get(site.home + path, timeout=60).text


def test_the_queue_has_words_for_every_priority():
    assert set(labels("causes")) == set(JobPriority)
