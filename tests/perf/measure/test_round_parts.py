import random
import threading
from collections import Counter

import pytest

from drperf.perf.measure.environment import worker_environment
from drperf.perf.measure.lock import DeviceLock
from drperf.perf.measure.turns import TurnPlan, balanced_orders, plan_turns
from drperf.perf.processes.credentials import without_credentials


@pytest.mark.parametrize(
    ("call_s", "plan"),
    [
        (0.00002, TurnPlan(turns=30, discard=100, values=5, repeat=200)),
        (0.005, TurnPlan(turns=30, discard=1, values=4, repeat=1)),
        (0.5, TurnPlan(turns=16, discard=0, values=1, repeat=1)),
        (60, TurnPlan(turns=5, discard=0, values=1, repeat=1)),
    ],
)
def test_turns_follow_the_length_of_a_call(call_s, plan):
    found = plan_turns(call_s)

    assert (found.turns, found.values) == (plan.turns, plan.values)
    assert (found.discard, found.repeat) == pytest.approx((plan.discard, plan.repeat), rel=0.02)


def test_every_seat_has_every_position_equally_often_in_a_seeded_order():
    orders = balanced_orders(3, 30, random.Random(1))

    assert all(sorted(order) == [0, 1, 2] for order in orders)
    assert set(Counter(pair for order in orders for pair in enumerate(order)).values()) == {10}
    assert orders == balanced_orders(3, 30, random.Random(1)) != balanced_orders(3, 30, random.Random(2))


def test_credentials_are_dropped_and_lookalikes_are_kept():
    secret = ["GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "PGPASSWORD", "DRPERF_APP_ID", "SSH_AUTH_SOCK"]
    kept = dict.fromkeys(["PATH", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME", "CUDA_VISIBLE_DEVICES"], "x")

    assert (
        without_credentials({**dict.fromkeys(secret, "x"), "DB": "postgresql://user:pw@localhost/db", **kept}) == kept
    )


def test_the_cases_thread_count_wins(tmp_path):
    environment = worker_environment({"OMP_NUM_THREADS": "3"}, tmp_path, tmp_path, threads=1, compile_threads=1)

    assert environment["OMP_NUM_THREADS"] == environment["MKL_NUM_THREADS"] == "3"


def test_compiles_share_the_device_and_a_timing_waits_for_them():
    waiting, events = threading.Event(), []

    def time_alone():
        with DeviceLock("cpu", waiting.set).hold(exclusive=True):
            events.append("timed")

    timer = threading.Thread(target=time_alone)
    with DeviceLock("cpu", waiting.set).hold(exclusive=False), DeviceLock("cpu", waiting.set).hold(exclusive=False):
        timer.start()
        assert waiting.wait(60)
        events.append("compiled")
    timer.join()

    assert events == ["compiled", "timed"]
