import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.stacks.ghstack_marks import listed_under, pull_in_trailer


@pytest.mark.parametrize(
    "trailer",
    [
        "Pull-Request: https://github.com/acme/models/pull/12",
        "Pull-Request-resolved: https://git.example.com:8443/acme/models/pull/12",
        "Pull Request resolved: https://github.com/acme/models/pull/12\r",
        "gh-metadata: acme models 12 gh/author/3/head",
    ],
)
def test_every_generation_of_trailer_is_read_and_the_last_one_counts(trailer):
    assert pull_in_trailer(f"Reland\n\nPull-Request: https://github.com/acme/models/pull/7\n\n{trailer}\n") == 12


@given(st.text())
def test_a_trailer_is_found_after_any_message(message):
    assert pull_in_trailer(f"{message}\nPull-Request: https://github.com/a/b/pull/5") == 5


@pytest.mark.parametrize(
    "body",
    [
        "Stack from [ghstack](https://github.com/ezyang/ghstack) (oldest at bottom):\n* #4\n* __->__ #3\n* #2\n* #1",
        "Stack:\r\n* #4 Top\r\n* **#3 Fix #99**\r\n* #2 Middle\r\n* #1 Bottom\r\n\r\n* #98 is unrelated",
    ],
)
def test_old_and_new_stack_lists_are_read(body):
    assert listed_under(body, 3) == [2, 1]


def test_a_stack_trace_is_no_stack():
    assert listed_under("Stack trace:\n* #3\n* #2", 3) == []
