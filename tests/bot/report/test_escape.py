import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import UndefinedError

from drperf.bot.report.escape import code, fenced, md, one_line
from drperf.bot.report.templates import render
from tests.bot.report.reports import Page

PIECES = [
    *"|`\\*_[]()<>&~$#@:=+-!. \nx1é",
    "```",
    "<b>",
    "</details>",
    "<!--",
    "&amp;",
    "@team",
    "#12",
    "http://a.test",
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


@given(texts)
def test_text_reads_as_written_in_a_list_and_in_a_table(text):
    in_list, in_table = Page(f"- {md(text)}"), Page(f"| {md(text)} | b |\n|---|---|")
    assert in_list.tags == ["ul", "li"]
    assert in_list.text.replace("\u200b", "").strip() == one_line(text)
    assert in_table.tags == ["table", "thead", "tr", "th", "th"]
    assert in_table.text.replace("\u200b", "").strip() == f"{one_line(text)}\nb"


@given(texts)
def test_code_is_copied_exactly_from_a_paragraph_and_from_a_table(text):
    assert Page(f"run {code(text)} now").codes == [one_line(text)]
    assert Page(f"| {code(text)} | b |\n|---|---|").codes == [one_line(text)]


@given(texts)
def test_nothing_closes_a_fenced_block(text):
    page = Page(f"{fenced(text)}\n\nafter")
    assert page.tags == ["pre", "code", "p"]
    assert page.prose.strip() == "after"


def test_github_finds_nothing_to_link_or_notify():
    shown = Page(md("@team, #123, GH-4, org/repo#5, https://a.test, www.a.test, a@b.test, :tada:")).text
    assert not re.search(r"@\w|#\d|GH-\d|://|www\.|:tada:", shown)


def test_a_template_that_lacks_a_value_fails():
    with pytest.raises(UndefinedError):
        render("comment/verdict.md")
