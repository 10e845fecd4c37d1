import csv
import io
import re

import pytest
import requests

from drperf.perf.judge import judge
from drperf.perf.model.results import Results
from tests.bot.web.conftest import HOSTILE, TOKEN, follow, links, text_of


def test_every_link_leads_to_a_page_that_keeps_text_as_text_and_needs_the_token(site):
    seen, waiting = set(), [site.home]
    while waiting:
        address = waiting.pop()
        # One page of each kind for each PR is enough.
        kind = re.sub(r"=[^&]*|(?<=/cells/)\w+", "", address)
        if kind not in seen and address.startswith(site.home):
            seen.add(kind)
            response = site.get(address.removeprefix(site.home))
            assert response.status_code == 200, address
            assert requests.get(address, timeout=60).status_code == 401, address
            if "html" in response.headers["Content-Type"]:
                assert "<img" not in response.text, address
                assert "default-src 'none'" in response.headers["Content-Security-Policy"]
                waiting += links(response)
    assert len(seen) > 25


def test_a_prs_page_leads_to_the_rounds_the_diff_and_the_log(site):
    page = site.get(f"/pulls/{site.lower.number}")
    finding = next(f for f in site.lower.report.findings if f.verdict == "real" and f.metric == "latency")
    assert "1 New Failure" in text_of(page) and f"#{site.upper.number} A change blocked" in text_of(page)
    assert f"95% interval: {finding.interval[0]:+.1%} to {finding.interval[1]:+.1%}" in page.text
    cell = text_of(follow(site, page, "/cells/"))
    assert "+copy_(x)" in cell and cell.count("verified → verified") >= finding.rounds > 1
    assert f"Traceback {HOSTILE}" in text_of(follow(site, site.get(f"/pulls/{site.upper.number}"), "/cells/"))


def test_the_downloaded_results_can_be_judged_again(site):
    results = Results.model_validate_json(site.get(f"/pulls/{site.upper.number}/results.json").content)
    again = judge(results.comparison, results.rounds).of_pair(results.findings[0].pair)
    assert [(f.cell, f.metric, f.verdict) for f in again] == [(f.cell, f.metric, f.verdict) for f in results.findings]
    rows = list(csv.DictReader(io.StringIO(site.get(f"/pulls/{site.upper.number}/calls.csv").text)))
    assert {row["case"] for row in rows} == {"encoder", "decoder", f"'{HOSTILE}"}
    assert {row["status"] for row in rows if not row["latency_ms"]} == {"error"}


def test_the_list_filters_and_sorts(site):
    def listed(**query):
        return [int(number) for number in re.findall(r"#(\d+)", text_of(site.get("", **query)))]

    assert listed(outcome="blocked", sort="oldest") == [site.lower.number, site.upper.number]
    assert listed(q="CHANGE", sort="newest") == [site.waived.number, site.upper.number, site.lower.number]
    assert listed(q="%") == listed(state="closed") == listed(page=2) == []
    assert site.get("", q=f"#{site.upper.number}").url.endswith(f"/pulls/{site.upper.number}")


def test_a_comparison_says_whether_its_commits_were_measured_together(site):
    together = text_of(site.get("/compare", left=site.trunk[2][:7], right=site.trunk[3], mode="backed"))
    assert "were measured together" in together and "unbacked pass" not in together
    assert re.search(r"backed pass → pass -(9|10)\.\d%", together)
    apart = text_of(site.get("/compare", left=site.trunk[0], right=f"#{site.upper.number}"))
    assert "These commits were not measured together" in apart and "100% → 67% 3/3 → 2/3" in apart
    # Speedup is over the two cases that pass on both sides, of which one is 10% faster.
    speedup = float(re.search(r"backed 100% → 67% 3/3 → 2/3 \S+x → \S+x \+(\S+)%", apart)[1])
    assert speedup == pytest.approx(100 * (0.9**-0.5 - 1), abs=0.7)
    assert "is not a measured commit" in text_of(site.get("/compare", left="0" * 40, right=site.trunk[0]))


def test_trunk_names_the_commits_of_a_step(site):
    page, commits = site.get("/trunk"), f"{site.trunk[2][:7]}..{site.trunk[3][:7]}"
    assert len(re.findall("faster in|slower in", text_of(page))) == text_of(page).count(f"faster in {commits}") == 2
    cell = text_of(follow(site, page, "/trunk/cell"))
    assert commits in cell and "] from the code" in cell


def test_the_quarantine_the_waivers_the_queue_and_the_record(site):
    assert "decoder all peak memory all the config or an issue the allocator" in text_of(site.get("/quarantine"))
    assert f"maintainer worth it {HOSTILE}" in text_of(site.get("/waivers"))
    done = text_of(site.get("/queue", state="done"))
    assert done.count("local trunk") == len(site.trunk) and f"#{site.waived.number} local a push" in done
    record = text_of(site.get("/record"))
    assert "blocked 3 of 3" in record and "by a waiver 1 of 3" in record and "by a rerun 0 of 3" in record


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("?page=0", 400),
        ("?page=²", 400),
        ("?sort=x", 400),
        ("?q=%00", 200),
        ("/pulls/99", 404),
        ("/pulls/99999999999999999999", 404),
        ("/pulls/1/cells/nothing", 404),
        ("/pulls/1/results.json?section=9", 404),
        ("/trunk?first=9&last=2", 200),
        ("/trunk?runner=none", 200),
        ("/trunk?metric=none", 400),
        ("/trunk/cell?cell=a/b/c/d", 404),
        ("/record?days=99999999999999999999", 400),
    ],
)
def test_a_bad_address_gets_a_plain_answer(site, path, status):
    assert site.get(path).status_code == status


def test_a_stranger_sees_only_public_repositories_and_cannot_tell_which_others_exist(site):
    url = site.bot.server.url
    index = requests.get(url, timeout=60).text
    assert "acme/open" in index and "acme/models" not in index
    assert requests.get(f"{url}/repos/acme/open/trunk", timeout=60).status_code == 200
    private, absent = (requests.get(f"{url}/repos/acme/{name}", timeout=60) for name in ("models", "absent"))
    assert (private.status_code, private.text.replace("models", "absent")) == (absent.status_code, absent.text)
    assert requests.get(site.home, headers={"Authorization": f"Bearer {TOKEN}x"}, timeout=60).status_code == 401


def test_logging_in_leads_only_to_this_servers_pages(site):
    def log_in(token, target):
        form = {"token": token, "next": target}
        return requests.post(f"{site.bot.server.url}/login", form, allow_redirects=False, timeout=60)

    assert log_in(TOKEN, "/repos/acme/models?page=2").headers["Location"] == "/repos/acme/models?page=2"
    assert log_in(TOKEN, "//elsewhere.invalid/repos/a").headers["Location"] == "/"
    refused = log_in("é", "/")
    assert (refused.status_code, "Set-Cookie" in refused.headers) == (401, False)


def test_each_finding_under_a_heading_gives_its_reason(site):
    page = text_of(site.get(f"/pulls/{site.upper.number}"))
    for mode in ("backed", "unbacked"):
        assert f"{HOSTILE} {mode} status ok → error: fails: no kernel" in page
