import pytest

from drperf.bot.github.events import is_signed
from drperf.bot.github.rate_limiter import RateLimited, RateLimiter
from drperf.bot.model.writes import WritePriority
from tests.e2e.simulation import FastClock


def spend_all(limiter, priority):
    for spent in range(1000):
        try:
            limiter.spend(priority)
        except RateLimited as deferred:
            return spent, deferred.seconds
    raise AssertionError("it never stopped")


def test_less_urgent_writes_leave_room_for_more_urgent_ones():
    limiter = RateLimiter(FastClock(), writes_per_hour=500, writes_per_minute=1000)
    spent = [spend_all(limiter, priority)[0] for priority in reversed(WritePriority)]
    assert all(spent) and sum(spent) < 500


def test_no_hour_or_minute_ever_holds_more_writes_than_github_allows():
    clock, times = FastClock(), []
    limiter = RateLimiter(clock)
    while len(times) < 1500:
        spent, wait = spend_all(limiter, WritePriority.COMMAND)
        times += [clock.now()] * spent
        clock.sleep(wait)
    for limit, window in ((80, 60), (500, 3600)):
        assert all(later - earlier >= window for earlier, later in zip(times, times[limit:], strict=False))


def test_a_refusal_with_no_time_pauses_reads_too_and_for_longer_each_time():
    limiter = RateLimiter(FastClock())
    assert [limiter.pause(None), limiter.pause(None)] == [60, 120]
    with pytest.raises(RateLimited):
        limiter.spend(None)


def test_githubs_own_example_signature_is_accepted():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed("It's a Secret to Everybody", b"Hello, World!", signature)
    assert not is_signed("It's a Secret to Everybody", b"Hello, World!", "sha256=é")
