"""The case as a script would run it: call after call, with nothing trimmed and the model's state left to move."""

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
_PYTHONS_THRESHOLD = gc.get_threshold()


class PlainLoop:
    """It runs in turns, so that the workers of a round share the machine's drift. The inputs are new at each call."""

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
        self._read_growth_afresh()

    def turn(self, calls: int, seconds: float) -> dict[str, Any]:
        """Up to that many more calls, while the loop has had less than `seconds`. Returns all that it has found."""
        started = time.perf_counter()
        deadline = started + seconds - self._spent
        self._planned, self._allowed_s = self._planned + calls, seconds
        with _collecting_as_usual(), self._implementation.forbidding_recompiles():
            for _ in range(calls):
                if self._has_ended or (time.perf_counter() > deadline and self._calls + self._held_calls > 1):
                    break
                self._one_call()
                self._has_ended |= self._growths[-1].is_too_large
        if not self._is_cycling:
            self._growths[-1].mark()
        self._spent += time.perf_counter() - started
        return self._found()

    def end(self) -> None:
        """Puts the model back as it was."""
        self._call.subject.state.notice()
        self._call.restore()

    def count_recompiles(self) -> dict[str, Any]:
        """Runs a loop that was held again, letting it compile with Dynamo alone. Nothing can be timed afterwards.

        One that settles goes on to its planned length, since an error or a leak may lie behind the recompile.
        """
        if not (self._holds_state and self._first_recompile and self._recompiles == 1):
            return self._found()
        goes_on = not self._has_ended and self._error is None
        self._call.restore()
        with _collecting_as_usual(), self._implementation.tracing_only():
            calls, error = self._run_unheld(self._first_recompile, goes_on)
        found = self._recompiled_at
        self._recompiles = max(1, len(found))
        self._is_endless = len(found) == _ENDLESS and found[-1] - found[0] <= (_ENDLESS - 1) * _CALLS_TO_SETTLE
        if self._error is None:
            self._calls = max(self._calls, calls) if error is None else calls
            self._error, self._error_call = error, calls + 1 if error else None
        return self._found()

    @property
    def _is_cycling(self) -> bool:
        """Whether the state is put back after each error. Memory is then only comparable at those moments."""
        return self._error is not None and not self._holds_state

    def _run_unheld(self, last: int, goes_on: bool) -> tuple[int, Fault | None]:
        """The calls that it made, and the error that ended them. `last` is the call that was refused a recompile."""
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
            is_first = self._stopped_by(error)
        else:
            self._count(seconds)
            return
        if not self._has_ended:  # out here, the error no longer keeps the call's tensors alive
            self.end()
            self._read_growth_afresh() if is_first else self._growths[-1].mark()

    def _count(self, seconds: float) -> None:
        if self._holds_state or self._error:
            self._held_calls += 1
        else:
            self._calls += 1
        self._seconds, self._longest = self._seconds + seconds, max(self._longest, seconds)
        self._mean = self._seconds / (self._calls + self._held_calls)
        self._has_just_failed = False
        self._growths[-1].count(may_mark=not self._is_cycling)

    def _stopped_by(self, error: Exception) -> bool:
        """Whether it is the first of its kind. The loop goes on, so that stalls and growth are still seen.

        After an error it starts from the first state again. After a recompile it holds that state.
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

    def _read_growth_afresh(self) -> None:
        gc.collect()  # or freeing what the compiler left would cancel out a leak
        self._growths.append(Growth(self._call.subject.device))

    def _found(self) -> dict[str, Any]:
        is_enough = self._is_cycling and self._growths[0].calls >= _CALLS_TO_SHOW_GROWTH
        runs = self._growths if is_enough else reversed(self._growths)
        growth = next((each for each in runs if each.bytes_a_call() is not None), None)
        return {
            "calls": self._calls,
            "held_calls": self._held_calls,
            "mean_ms": self._mean and 1000 * self._mean,
            "longest_ms": 1000 * self._longest,
            "growth_bytes": growth and growth.bytes_a_call(),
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
def _collecting_as_usual() -> Iterator[None]:
    """The worker otherwise collects garbage seldom."""
    ours = gc.get_threshold()
    gc.set_threshold(*_PYTHONS_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*ours)
