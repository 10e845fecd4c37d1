"""Runs a case that has traffic: replays its requests from a cold start, and times their mix in place of one size."""

import hashlib
import logging
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import memory
from .audit import Audit
from .cell import CellRunner, Reply
from .faults import Failure, blamed_on
from .internals.access import compiler_settings
from .internals.caching import move_caches
from .sample import SampleBuilder
from .subject import Call, Sizes
from .tensors import bytes_held, describe_shapes
from .timing import undisturbed

# The inputs of further requests are made again for each call.
_KEPT_BYTES = 512 * memory.MB
_MOST_LISTED = 100
_DISCARDED = 3


class TrafficRunner(CellRunner):
    """The case is first compiled, proved and checked at its own sizes, like any other."""

    def __init__(self, requests: list[Sizes], **settings: Any) -> None:
        super().__init__(**settings)
        self._requests = requests
        self._by_size = sorted(requests, key=lambda request: (math.prod(request.values()), *request.values()))
        self._replay: dict[str, Any] = {"requests": len(requests), "compiles": 0, "stalls": [], "stall_s": 0.0}
        self._kept: dict[int, Call] = {}
        self._kept_bytes = 0
        self._spread: list[int] = []
        self._unchecked = [self._by_size[place] for place in self._extremes()]
        self._seconds: dict[int, list[float]] = defaultdict(list)

    def build(self) -> Reply:
        reply = super().build()
        digest = hashlib.sha256(repr([sorted(each.items()) for each in self._requests]).encode()).hexdigest()[:8]
        self._sample.set(inputs=f"{describe_shapes(self._call.inputs)}; {len(self._requests)} requests ({digest})")
        return reply

    def prepare(self) -> Reply:
        super().prepare()
        if self._compiled:
            self._compiled.recorder.forget()
            self._compiled.for_tracing(self._call)
            move_caches("traffic")
        with _LimitWatch.installed() as limit:
            steady = [self._serve(number, request, limit) for number, request in enumerate(self._requests, 1)]
        # The plain loop and the profile use the case's own sizes, which no request may have had.
        self._call.check(self._implementation.marking())
        self._compiles_when_made = self._compiles_when_warm = self._implementation.compiles()
        self._sample.set(traffic=self._replay)
        memory.release(self._device)
        return {"call_s": statistics.fmean([each for each in steady if each] or [self._step_s])}

    def turn(self, discard: int, values: int, repeat: int, cores: list[int]) -> Reply:
        """Times `repeat` requests that are spread evenly by size, and the extreme ones. Gives their geometric mean."""
        count = min(repeat, len(self._by_size))
        self._spread = [(2 * each + 1) * len(self._by_size) // (2 * count) for each in range(count)]
        places = sorted({*self._spread, *self._extremes()})
        with undisturbed(cores):
            for place in places[:_DISCARDED]:  # another worker has just had the caches
                self._call_of(place).time(self._implementation.timed)
            for place in places:
                self._seconds[place].append(self._call_of(place).time(self._implementation.timed))
        return {"turn_ms": [1000 * statistics.geometric_mean(self._seconds[place][-1] for place in places)]}

    def finish(self) -> Reply:
        typical = {place: 1000 * statistics.median(seconds) for place, seconds in self._seconds.items()}
        ms, quarter = list(typical.values()), max(len(typical) // 4, 1)
        self._replay["mean_ms"] = statistics.fmean(typical[place] for place in self._spread)
        self._replay["points"] = [{"sizes": self._by_size[place], "ms": each} for place, each in typical.items()]
        if self._thorough:
            rest = (place for place in range(len(self._by_size)) if place not in typical)
            every = sorted([*ms, *(1000 * self._call_of(place).time(self._implementation.timed) for place in rest)])
            self._replay |= {"median_ms": statistics.median(every), "p99_ms": every[math.ceil(0.99 * len(every)) - 1]}
        small, large = (statistics.geometric_mean(part) for part in (ms[:quarter], ms[-quarter:]))
        self._sample.set(traffic=self._replay, small_ms=small, large_ms=large)
        self._kept.clear()
        reply = super().finish()
        self._sample.set(untrimmed=None, speedup=None, device_ms=None)  # those would be of the case's own sizes
        return reply

    def _serve(self, number: int, request: Sizes, limit: "_LimitWatch") -> float | None:
        """Makes one request's call. Returns its seconds, or None if it stalled on a compile."""
        compiled = self._compiled
        graphs = len(compiled.recorder.graphs) if compiled else 0
        with _at_request(number, request):
            call = self._subject.call_at({**self._call.sizes, **request})
            if compiled:
                compiled.recorder.names.traced = call.sizes
            seconds = call.check(self._implementation.marking()).seconds
        if limit.is_reached and "limit" not in self._replay:
            self._replay |= {"limit": compiler_settings().get("dynamo.recompile_limit", 0), "limit_at": number}
        has_stalled = compiled is not None and len(compiled.recorder.graphs) > graphs
        if self._thorough and self._mode != "eager" and (has_stalled or request in self._unchecked):
            self._unchecked = [each for each in self._unchecked if each != request]
            with _at_request(number, request):
                self._audit(call)
        if not (compiled and has_stalled):
            return seconds
        cause = compiled.last_recompile() if self._replay["compiles"] else None
        stall = {"request": number, "sizes": request, "seconds": seconds, "cause": cause and {**cause, "log": None}}
        self._replay["stalls"] = [*self._replay["stalls"], stall][:_MOST_LISTED]
        self._replay["compiles"] += 1
        self._replay["stall_s"] += seconds
        return None

    def _audit(self, call: Call) -> None:
        """Checks a request's outputs. The sample keeps what its own sizes showed, unless these are wrong."""
        own, eager = SampleBuilder(), self._target.eager
        Audit(self._subject, eager, own).compare(call, call.check(self._implementation.timed), call.check(eager))
        if (found := own.take()).get("accurate") is False:
            self._sample.set(**found)

    def _extremes(self) -> set[int]:
        """The smallest and the largest request, in all and by each size. Such ones often have a graph of their own."""
        places = range(len(self._by_size))
        by_name = ([each[name] for each in self._by_size] for name in self._by_size[0])
        return {0, places[-1], *(values.index(pick(values)) for values in by_name for pick in (min, max))}

    def _call_of(self, place: int) -> Call:
        if (call := self._kept.get(place)) is None:
            call = self._subject.call_at({**self._call.sizes, **self._by_size[place]})
            call.check(self._implementation.timed)  # it learns what must be restored
            if self._kept_bytes < _KEPT_BYTES:
                self._kept[place], self._kept_bytes = call, self._kept_bytes + bytes_held(call.inputs)
        return call


class _LimitWatch(logging.Handler):
    """Hears Dynamo's warning that it has stopped compiling a frame, which is all that it does to say so."""

    is_reached = False

    def emit(self, record: logging.LogRecord) -> None:
        self.is_reached |= "recompile_limit" in record.getMessage() and " hit " in record.getMessage()

    @classmethod
    @contextmanager
    def installed(cls) -> Iterator["_LimitWatch"]:
        watch, logger = cls(logging.WARNING), logging.getLogger("torch._dynamo.convert_frame")
        logger.addHandler(watch)
        try:
            yield watch
        finally:
            logger.removeHandler(watch)


@contextmanager
def _at_request(number: int, request: Sizes) -> Iterator[None]:
    """Names the request in any failure."""
    try:
        with blamed_on("run"):
            yield
    except Failure as failure:
        sizes = ", ".join(f"{name}={value}" for name, value in request.items())
        message = f"At request {number} of the traffic ({sizes}): {failure.fault['message']}"
        raise Failure({**failure.fault, "message": message}, failure.status) from failure
