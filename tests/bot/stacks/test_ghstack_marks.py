import pytest
from hypothesis import given
from hypothesis import strategies as st

from drperf.bot.model.ghstack_marks import listed_under, pull_in_trailer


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


PIECES = [
    "Pull-Request: ",
    "https://g/a/b/pull/",
    "gh-metadata: a b ",
    " gh/a/1/head",
    "Stack:\n",
    "* #",
    "1",
    "9" * 12,
]


@given(st.lists(st.sampled_from([*PIECES, "\n"]) | st.text(max_size=3)).map("".join))
def test_any_text_gives_only_numbers_that_a_pr_can_have(text):
    assert all(0 <= number < 2**31 for number in (pull_in_trailer(text) or 0, *listed_under(text, 1)))


def test_a_number_that_no_pr_can_have_is_no_trailer():
    assert pull_in_trailer("Pull-Request: https://github.com/a/b/pull/" + "9" * 30) is None


@given(st.lists(st.integers(1, 10**8), min_size=1, unique=True))
def test_a_list_of_a_stack_reads_back(numbers):
    assert listed_under("Stack:\n" + "".join(f"* #{number}\n" for number in numbers), numbers[0]) == numbers[1:]
