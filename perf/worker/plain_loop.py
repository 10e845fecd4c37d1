"""Runs the case as a script would: call after call, with no outlier dropped and the model's state not restored."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .faults import Fault, failure_of
from .growth import Growth
from .implementation import Implementation
from .subject import Call

# A program that settles, as one with a lazy table does, has fewer recompiles than this.
_ENDLESS = 4
_CALLS_TO_SETTLE = 20
# This many calls before an error show any leak, also one in the state that is put back after it.
_CALLS_TO_SHOW_GROWTH = 1024
_DEFAULT_GC_THRESHOLD = gc.get_threshold()


class PlainLoop:
    """The loop runs in turns, so that a round's workers share the machine's drift. Each call gets fresh inputs."""

    def __init__(self, call: Call, implementation: Implementation, compiled_while_timed: int) -> None:
        self._call, self._implementation = call, implementation
        self._calls, self._held_calls, self._seconds, self._longest = 0, 0, 0.0, 0.0
        self._mean: float | None = None
        self._spent = self._allowed_s = 0.0
        self._planned = 0
        self._recompiles = min(compiled_while_timed, _ENDLESS)
        self._is_endless = self._recompiles == _ENDLESS
        self._recompile = implementation.last_recompile() if compiled_while_timed else None
        self._first_recompile = 1 if compiled_while_timed else None
        self._recompiled_at: list[int] = []
        self._error: Fault | None = None
        self._error_call: int | None = None
        self._holds_state = self._has_ended = self._has_just_failed = False
        self._growths: list[Growth] = []  # a new one starts wherever the state or the program jumps
        call.restore()
        self._restart_growth()

    def turn(self, calls: int, seconds: float) -> dict[str, Any]:
        """Makes up to `calls` more calls, within `seconds` for the whole loop. Returns the fields of `Loop` so far."""
        started = time.perf_counter()
        deadline = started + seconds - self._spent
        self._planned, self._allowed_s = self._planned + calls, seconds
        with _default_gc(), self._implementation.forbidding_recompiles():
            for _ in range(calls):
                if self._has_ended or (time.perf_counter() > deadline and self._calls + self._held_calls > 1):
                    break
                self._one_call()
                self._has_ended |= self._growths[-1].is_too_large
        if not self._is_cycling:
            self._growths[-1].mark()
        self._spent += time.perf_counter() - started
        return self._fields()

    def end(self) -> None:
        """Restores the model's state."""
        self._call.subject.state.record_changes()
        self._call.restore()

    def count_recompiles(self) -> dict[str, Any]:
        """Reruns a loop that hit a recompile, now letting Dynamo trace again. Nothing can be timed afterwards.

        One that settles goes on to its planned length, since an error or a leak may lie behind the recompile.
        """
        if not (self._holds_state and self._first_recompile and self._recompiles == 1):
            return self._fields()
        goes_on = not self._has_ended and self._error is None
        self._call.restore()
        with _default_gc(), self._implementation.tracing_only():
            calls, error = self._run_with_recompiles(self._first_recompile, goes_on)
        found = self._recompiled_at
        self._recompiles = max(1, len(found))
        self._is_endless = len(found) == _ENDLESS and found[-1] - found[0] <= (_ENDLESS - 1) * _CALLS_TO_SETTLE
        if self._error is None:
            self._calls = max(self._calls, calls) if error is None else calls
            self._error, self._error_call = error, calls + 1 if error else None
        return self._fields()

    @property
    def _is_cycling(self) -> bool:
        """Whether the state is restored after each error. Memory is then comparable only at those moments."""
        return self._error is not None and not self._holds_state

    def _run_with_recompiles(self, last: int, goes_on: bool) -> tuple[int, Fault | None]:
        """Returns the number of calls made and the error that ended them. `last` is the call that hit a recompile."""
        calls, deadline = 0, time.perf_counter() + self._allowed_s
        growth, error = Growth(self._call.subject.device), None
        while len(self._recompiled_at) < _ENDLESS and not growth.is_too_large:
            has_room = goes_on and calls < self._planned and time.perf_counter() < deadline
            if calls >= last + _CALLS_TO_SETTLE and not has_room:
                break
            before, started = self._implementation.compiles(), time.perf_counter()
            try:
                self._call.restore_inputs()
                self._call.run(self._implementation.timed)
            except Exception as raised:
                error = failure_of(raised, "run").fault
                break
            calls += 1
            if self._implementation.compiles() > before:
                last = calls
                self._recompiled_at.append(calls)
                self._recompile = self._implementation.last_recompile() or self._recompile
                gc.collect()
                growth, deadline = Growth(self._call.subject.device), deadline + time.perf_counter() - started
            else:
                growth.count()
        if goes_on and error is None:
            growth.mark()
            self._growths.append(growth)
        return calls, error

    def _one_call(self) -> None:
        try:
            self._call.restore() if self._holds_state else self._call.restore_inputs()
            seconds = self._call.run(self._implementation.timed)[1]
        except Exception as error:
            is_first = self._record_error(error)
        else:
            self._count(seconds)
            return
        if not self._has_ended:  # out here, the error no longer keeps the call's tensors alive
            self.end()
            self._restart_growth() if is_first else self._growths[-1].mark()

    def _count(self, seconds: float) -> None:
        if self._holds_state or self._error:
            self._held_calls += 1
        else:
            self._calls += 1
        self._seconds, self._longest = self._seconds + seconds, max(self._longest, seconds)
        self._mean = self._seconds / (self._calls + self._held_calls)
        self._has_just_failed = False
        self._growths[-1].count(may_read=not self._is_cycling)

    def _record_error(self, error: Exception) -> bool:
        """Records an error or a forbidden recompile, and returns whether it is the first of its kind.

        The loop goes on from the initial state, to see stalls and growth. After a recompile, every call starts there.
        """
        recompile = self._implementation.refused_recompile(error)
        self._has_ended, self._has_just_failed = self._holds_state or self._has_just_failed, True
        number = self._calls + self._held_calls + 1
        if recompile is not None:
            if not self._recompiles:
                self._recompiles, self._recompile, self._first_recompile = 1, recompile, number
            self._holds_state = True
            return True
        if self._error is not None:
            return False
        self._error, self._error_call = failure_of(error, "run").fault, number
        return True

    def _restart_growth(self) -> None:
        gc.collect()  # or freeing what the compiler left would cancel out a leak
        self._growths.append(Growth(self._call.subject.device))

    def _fields(self) -> dict[str, Any]:
        is_enough = self._is_cycling and self._growths[0].calls >= _CALLS_TO_SHOW_GROWTH
        runs = self._growths if is_enough else reversed(self._growths)
        growth = next((each for each in runs if each.bytes_per_call() is not None), None)
        return {
            "calls": self._calls,
            "held_calls": self._held_calls,
            "mean_ms": self._mean and 1000 * self._mean,
            "longest_ms": 1000 * self._longest,
            "growth_bytes": growth and growth.bytes_per_call(),
            "growth_calls": growth and growth.calls,
            "recompiles": self._recompiles,
            "keeps_recompiling": self._is_endless,
            "first_recompile": self._first_recompile,
            "recompiled_at": self._recompiled_at,
            "recompile_fault": self._recompile,
            "error": self._error,
            "error_call": self._error_call,
        }


@contextmanager
def _default_gc() -> Iterator[None]:
    """Restores Python's default garbage collection thresholds, which the worker otherwise raises."""
    ours = gc.get_threshold()
    gc.set_threshold(*_DEFAULT_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*ours)
