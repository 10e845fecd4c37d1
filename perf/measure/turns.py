"""Plans a round's turns: how many, how long, and in what order the workers take them."""

import math
import random
from dataclasses import dataclass

_TURNS, _FEWEST_TURNS = 30, 5
_VALUES, _FEWEST_VALUES = 5, 2
_TURN_S = 0.02
_LONG_CALL_S = 0.1
_TIMING_S = 8
_FEWEST_POINTS, _MOST_POINTS, _MIX_TURN_S = 16, 300, 0.25
_LOOP_TURNS, _LOOP_CALLS, _LOOP_S = 10, 10_000, 2.5


@dataclass(frozen=True)
class TurnPlan:
    """In a turn, `discard` calls are thrown away, then each of `values` is the mean of `repeat` calls."""

    turns: int
    discard: int
    values: int
    repeat: int


def plan_turns(call_s: float, is_judged: bool = True) -> TurnPlan:
    """Plans the turns from the slowest worker's call time, so that all workers make the same calls."""
    if not is_judged:
        return TurnPlan(_FEWEST_TURNS, discard=0, values=1, repeat=1)
    if call_s >= _LONG_CALL_S:
        return TurnPlan(max(_FEWEST_TURNS, min(_TURNS, int(_TIMING_S / call_s))), discard=0, values=1, repeat=1)
    calls = int(_TURN_S / max(call_s, 1e-6))
    values = max(_FEWEST_VALUES, min(_VALUES, calls))
    repeat = max(1, calls // values)
    return TurnPlan(_TURNS, discard=max(1, repeat // 2), values=values, repeat=repeat)


def plan_mix(call_s: float, requests: int, is_judged: bool = True) -> TurnPlan:
    """Plans the turns over a case's traffic. Each times `repeat` of the requests, which is all of them if they fit."""
    repeat = min(requests, _MOST_POINTS, max(_FEWEST_POINTS, int(_MIX_TURN_S / call_s)))
    turns = max(_FEWEST_TURNS, min(_TURNS, int(_TIMING_S / 2 / (repeat * call_s)))) if is_judged else _FEWEST_TURNS
    return TurnPlan(turns, discard=0, values=1, repeat=repeat)


@dataclass(frozen=True)
class LoopPlan:
    """The plain loop: each worker makes `calls` calls in each of `turns`, and has `seconds` for all of them."""

    turns: int
    calls: int
    seconds: float


def plan_loop(call_s: float, ready_s: float, workers: int, least_calls: int = 0) -> LoopPlan:
    """Plans the plain loop. The loops share a tenth of the longest compile, or get 2.5 s each if that is more.

    A suspect's `least_calls` get the time that they need, with room for stalls.
    """
    seconds = max(_LOOP_S, 0.1 * ready_s / workers)
    calls = max(2, min(_LOOP_CALLS, int(0.8 * seconds / max(call_s, 1e-6))))
    turns = min(_LOOP_TURNS, calls // 2)
    if least_calls > calls // turns * turns:
        turns = min(_LOOP_TURNS, least_calls)
        return LoopPlan(turns, math.ceil(least_calls / turns), seconds + 3 * least_calls * call_s)
    return LoopPlan(turns, calls // turns, seconds)


def balanced_orders(workers: int, turns: int, rng: random.Random) -> list[list[int]]:
    """The workers' order in each turn: random Latin squares, so that each has every position equally often."""
    orders: list[list[int]] = []
    while workers and len(orders) < turns:
        labels, rows, columns = (rng.sample(range(workers), workers) for _ in range(3))
        orders += [[labels[(row + column) % workers] for column in columns] for row in rows]
    return orders[:turns]


def seconds_to_time(call_s: float) -> float:
    """About how long one worker is timed to clear a cell: the turns of two rounds, and one plain loop."""
    turns, loop = plan_turns(call_s), plan_loop(call_s, 0, 1)
    return call_s * (2 * turns.turns * (turns.discard + turns.values * turns.repeat) + loop.turns * loop.calls)
