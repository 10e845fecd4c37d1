"""The case as a script would run it: call after call, with nothing trimmed and the model's state left to move."""

import gc
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import memory
from .faults import Fault, failure_of
from .implementation import Implementation
from .subject import Call

# A program that settles, as one with a lazy table does, has fewer recompiles than this.
_ENDLESS = 4
_CALLS_TO_SETTLE = 20
_MOST_GROWTH = 1024 * memory.MB
_PYTHONS_THRESHOLD = gc.get_threshold()


class PlainLoop:
    """It runs in turns, so that the workers of a round share the machine's drift. The inputs are new at each call."""

    def __init__(self, call: Call, implementation: Implementation, compiled_while_timed: int) -> None:
        self._call, self._implementation = call, implementation
        self._calls, self._seconds, self._longest = 0, 0.0, 0.0
        self._spent = 0.0
        self._memory: list[tuple[int, memory.InUse]] = []
        self._recompiles = min(compiled_while_timed, _ENDLESS)
        self._recompile = implementation.last_recompile() if compiled_while_timed else None
        self._first_recompile = 1 if compiled_while_timed else None
        self._error: Fault | None = None
        self._holds_state = self._has_ended = False
        call.restore()
        gc.collect()  # or freeing what the compiler left would cancel out a leak

    def turn(self, calls: int, seconds: float) -> dict[str, Any]:
        """Up to that many more calls, while the loop has had less than `seconds`. Returns all that it has found."""
        started = time.perf_counter()
        deadline = started + seconds - self._spent
        if self._has_ended or (deadline < started and self._calls > 1):
            return self._found()
        with _collecting_as_usual(), self._implementation.forbidding_recompiles():
            for _ in range(calls):
                if not self._one_call() or (time.perf_counter() > deadline and self._calls > 1):
                    break
        self._memory.append((self._calls, memory.in_use(self._call.subject.device)))
        self._spent += time.perf_counter() - started
        self._has_ended |= self._memory[-1][1].more_than(self._memory[0][1]) > _MOST_GROWTH
        return self._found()

    def end(self) -> None:
        """Puts the model back as it was."""
        self._call.subject.state.notice()
        self._call.restore()

    def count_recompiles(self) -> dict[str, Any]:
        """Lets it compile again, with Dynamo alone, to see whether it ever settles. Nothing can be timed afterwards."""
        if self._holds_state and self._first_recompile and self._recompiles == 1:
            count, number, last = 0, 0, self._first_recompile
            self._call.restore()
            with self._implementation.tracing_only():
                while count < _ENDLESS and number < last + _CALLS_TO_SETTLE:
                    number, before = number + 1, self._implementation.compiles()
                    self._call.restore_inputs()
                    try:
                        self._call.run(self._implementation.timed)
                    except Exception:  # the count so far stands
                        break
                    if self._implementation.compiles() > before:
                        count, last = count + 1, number
                        self._recompile = self._implementation.last_recompile() or self._recompile
            self._recompiles = max(1, count)
        return self._found()

    def _one_call(self) -> bool:
        """Whether the loop can go on."""
        try:
            self._call.restore() if self._holds_state else self._call.restore_inputs()
            seconds = self._call.run(self._implementation.timed)[1]
        except Exception as error:
            self._stopped_by(error)
            return not self._has_ended
        self._calls, self._seconds, self._longest = (
            self._calls + 1,
            self._seconds + seconds,
            max(self._longest, seconds),
        )
        return True

    def _stopped_by(self, error: Exception) -> None:
        """After a recompile the loop goes on with the state held, so that stalls and growth are still seen."""
        recompile = self._implementation.refused_recompile(error)
        self._has_ended = recompile is None or self._holds_state
        if recompile is None:
            self._error = failure_of(error, "run").fault
        elif not self._recompiles:
            self._recompiles, self._recompile, self._first_recompile = 1, recompile, self._calls + 1
        self._holds_state = True
        self._call.subject.state.notice()
        self._memory.clear()

    def _growth(self) -> float | None:
        """Bytes a call: the less of the loop's middle and last thirds, since a cache that fills up is no leak."""
        marks = list(dict(self._memory).items())
        if len(marks) < 3:
            return None
        third = max(1, len(marks) // 3)
        ends = [marks[-1 - 2 * third], marks[-1 - third], marks[-1]]
        return max(
            0.0, min(new.more_than(old) / (last - first) for (first, old), (last, new) in itertools.pairwise(ends))
        )

    def _found(self) -> dict[str, Any]:
        return {
            "calls": self._calls,
            "mean_ms": 1000 * self._seconds / self._calls if self._calls else None,
            "longest_ms": 1000 * self._longest,
            "growth_bytes": self._growth(),
            "recompiles": self._recompiles,
            "keeps_recompiling": self._recompiles >= _ENDLESS,
            "first_recompile": self._first_recompile,
            "recompile_fault": self._recompile,
            "error": self._error,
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
        gc.collect(1)
