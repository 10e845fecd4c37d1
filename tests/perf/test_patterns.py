import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drperf.perf.patterns import Expression, TooSlow, matches_wildcards


@given(st.text("ab*[?", max_size=6), st.text("ab[?\n", max_size=6))
def test_only_a_star_is_special(pattern, text):
    as_regex = ".*".join(map(re.escape, pattern.split("*")))
    assert matches_wildcards(pattern, text) == bool(re.fullmatch(as_regex, text, re.DOTALL))
    assert matches_wildcards(pattern, pattern.replace("*", text))


def test_a_search_that_would_never_end_is_stopped():
    with pytest.raises(TooSlow):
        Expression("(a|aa)+$").search("a" * 100 + "!", seconds=0.01)


@pytest.mark.parametrize(
    "written",
    ["a{99999999}", "(" + "a|b." * 200 + "){999}", "((a{99}){99}){99}", "(" * 40 + "a" + ")+" * 40, "(?x)a", "(" * 999],
)
def test_what_would_take_long_to_compile_is_refused(written):
    with pytest.raises(ValueError, match=r"repeats|flag|recursion|missing"):
        Expression(written)


def test_ordinary_expressions_work():
    assert Expression(r"^(?!bert)(\w+/)+\d{4}-[0-9a-f]{2}", ignore_case=True).search("T5/x/2027-FF")[1] == "x/"
