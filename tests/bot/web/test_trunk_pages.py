"""What the pages say about trunk's steps, creep, failures and culprits."""

import re

import pytest

from drperf.bot.web.pages import trunk
from tests.bot.web.conftest import HOSTILE, follow, links, rows_of, text_of


def row(page, case):
    (only,) = (text for text in rows_of(page) if text.startswith(f"{case} "))
    return only


def slowdown(text):
    return float(re.search(r"([\d.]+)% slower", text)[1])


def chosen(page, label):
    options = page.text.partition(f'aria-label="{label}">')[2].partition("</select>")[0]
    return re.findall(r" selected>([^<]+)", options)


def test_a_step_in_the_last_two_runs_names_its_commit_and_is_not_creep(watched):
    page, since = watched.get("/trunk"), f"slower since {watched.runs[12][:7]} , not yet confirmed"
    recent = row(page, "recent")
    assert since in recent and recent.count("slower") == 1 and slowdown(recent) == pytest.approx(50, abs=1)
    cell = text_of(follow(watched, page, "cell=recent"))
    assert since in cell and "Creep" not in cell


@pytest.mark.parametrize("last", [10, 13])
def test_seven_small_steps_are_creep_however_many_runs_follow(watched, last):
    cell = text_of(follow(watched, watched.get("/trunk", last=last), "cell=creeps"))
    assert "Creep:" in cell and "No step of 3.0% or more" in cell and 3 < slowdown(cell) < 6.5


def test_failing_cells_come_first_with_their_commit_and_error(watched, compiled):
    page = watched.get("/trunk")
    failing, _, healthy = text_of(page).partition("Failing (2)")[2].partition("Change points")
    crashes, _, never_ran = failing.partition("never_ran")
    assert f"crashes backed failing since {watched.runs[11][:7]}" in crashes and f"no kernel {HOSTILE}" in crashes
    assert f"failing since {watched.runs[1][:7]} or earlier" in never_ran and "no such operator" in never_ran
    assert "crashes" not in healthy and "<img" not in page.text
    assert "2 cells fail on h100" in text_of(page)
    assert " ".join(compiled.fault.log.split())[-200:] in text_of(follow(watched, page, "cell=crashes"))


def test_earlier_runs_show_the_failures_of_their_time(watched):
    page = watched.get("/trunk", last=10)
    assert "Failures are shown as of run 10" in text_of(page) and "Failing (1)" in text_of(page)
    assert row(page, "crashes").endswith(" ms")


def test_a_long_list_of_failures_is_folded(watched, monkeypatch):
    monkeypatch.setattr(trunk, "UNFOLDED_FAILURES", 1)
    shown, folded = re.search(
        r"(.*)<summary>1 more</summary>(.*?)</details>", watched.get("/trunk").text, re.S
    ).groups()
    assert "<b>crashes</b>" in shown and "<b>never_ran</b>" in folded


def test_a_range_gives_its_count_and_then_its_culprit(watched):
    counted = f"slower in {watched.runs[4][:7]}..{watched.runs[5][:7]} 3 commits"
    assert row(watched.get("/trunk"), "ranged").endswith(counted)
    page = watched.get("/trunk", runner="h100")
    culprit = f"Culprit: {watched.guilty[:7]} Copy the weights {HOSTILE} #7 · +20.0% [+19.0%, +21.0%] · src/model.py:12"
    assert row(page, "ranged").endswith(f"{counted} {culprit}") and "<img" not in page.text
    assert f"3 commits {culprit}" in text_of(follow(watched, page, "cell=ranged"))
    assert "Culprit" not in row(page, "recent")


def test_a_cells_page_lists_a_culprit_that_is_in_no_change_point(watched):
    cell = text_of(follow(watched, watched.get("/trunk", runner="h100"), "cell=creeps"))
    assert f"Latency: {watched.runs[6][:7]} Copy the weights" in cell.partition("Culprits")[2]


def test_the_selectors_say_what_is_shown(watched):
    for asked in ("h100", watched.h100):
        page = watched.get("/trunk", runner=asked, days=12)
        assert (chosen(page, "Runner class"), chosen(page, "Period")) == (["h100"], ["Last 12 days"])
        assert {re.search(r"backed%2F([a-z0-9]+)", link)[1] for link in links(page) if "cell=" in link} == {"h100"}
    unknown = watched.get("/trunk", runner="tpu")
    assert (chosen(unknown, "Runner class"), rows_of(unknown)) == (["tpu"], [])
    assert chosen(watched.get("/compare", runner="h100"), "Runner class") == ["h100"]


def test_a_case_whose_size_changed_has_rows_that_differ(watched):
    page = watched.get("/trunk")
    assert "last timed" not in row(page, "resized backed, batch=16")
    assert "last timed" in row(page, "resized backed, batch=8")
    page = watched.get("/compare", left=watched.runs[1], right="main", runner="local")
    assert "pass → not measured" in row(page, "resized backed, batch=8,")
    assert "not measured → pass" in row(page, "resized backed, batch=16,")


@pytest.mark.parametrize(("name", "run"), [("main", 13), ("origin/main^", 12), ("main~8", 5), ("main~11", 4)])
def test_compare_takes_the_name_of_trunk(watched, name, run):
    page = text_of(watched.get("/compare", left=watched.runs[1], right=name))
    assert f"→ {watched.runs[run][:7]} Push {run}" in page


def test_compare_does_not_guess_a_commit_that_had_no_run(watched):
    assert "main~9 is not a measured commit" in text_of(watched.get("/compare", left="main~9", right="main"))
