"""The table of metrics. The judge, the config, waivers, reports and the dashboard all read it."""

from dataclasses import dataclass
from typing import Literal

from drperf.perf.units import Fraction
from drperf.perf.value import Value

Cost = Literal["latency", "compile_time", "memory", "call_overhead", "warm_start"]
Band = Literal["small_latency", "large_latency"]
"""The latency of the smallest or the largest quarter of a case's traffic."""
Metric = Literal[
    "status", "shapes", "accuracy", Cost, Band, "gap", "graph_breaks", "recompiles", "stalls", "memory_growth"
]
BANDS: tuple[Band, ...] = ("small_latency", "large_latency")
_LEAST_WARM_START = 0.25
DEFAULT_COSTS: tuple[Cost, ...] = ("latency", "compile_time", "memory")


class Thresholds(Value):
    """The smallest change of each metric that blocks."""

    latency: Fraction = 0.03
    gap: Fraction = 0.03
    compile_time: Fraction = 0.15
    memory: Fraction = 0.10
    call_overhead: Fraction = 0.15
    stalls: Fraction = 0.15
    warm_start: Fraction | None = None

    def of(self, metric: str) -> float:
        """Return a metric's threshold. One that has none of its own gets latency's."""
        if metric == "warm_start" and self.warm_start is None:
            return max(self.compile_time, _LEAST_WARM_START)
        return 2 * self.latency if metric in BANDS else getattr(self, metric, self.latency)


@dataclass(frozen=True)
class CostSpec:
    """How a number that every worker reports is read, and judged as a ratio between the two sides."""

    field: str
    """The attribute of `Sample` that holds it."""
    noise: float
    """The standard deviation of one process's log value, assumed until rounds or history say more."""
    floor: float = 0
    """Smaller readings are too coarse for a ratio, and are raised to this."""
    least_change: float = 0
    """A smaller change, in the metric's unit, is never a finding."""
    is_timed: bool = False
    """Measured in the timed turns, so a missing value is `no_result` and one round does not clear it."""
    needs_cold: bool = False
    """Only rounds that start from empty compile caches measure it."""
    needs_warm: bool = False
    """Only workers that find their compile caches filled measure it."""


@dataclass(frozen=True)
class MetricSpec:
    label: str
    unit: str | None = None
    direction: tuple[str, str] = ("slower", "faster")
    """The words for a change up and a change down."""
    of_what: str = ""
    """Follows the direction in a reason: 5% slower *to compile*."""
    cost: CostSpec | None = None
    is_count: bool = False
    """A waiver limits its absolute value rather than its ratio to the base."""
    is_explained: bool = True
    """A diff of the compiled programs can explain it."""


_MORE = ("more", "less")
# In the order of a report, where a cause comes before its effects: an error before its graph breaks.
METRICS: dict[Metric, MetricSpec] = {
    "status": MetricSpec("status", is_explained=False),
    "accuracy": MetricSpec("accuracy"),
    "shapes": MetricSpec("dynamic shapes"),
    "graph_breaks": MetricSpec("graph breaks", direction=_MORE, is_count=True),
    "recompiles": MetricSpec("recompiles", is_count=True, is_explained=False),
    "latency": MetricSpec("latency", "ms", cost=CostSpec("turns_ms", 0.015, is_timed=True)),
    "small_latency": MetricSpec("latency of small requests", "ms", cost=CostSpec("small_ms", 0.02, is_timed=True)),
    "large_latency": MetricSpec("latency of large requests", "ms", cost=CostSpec("large_ms", 0.02, is_timed=True)),
    "gap": MetricSpec("unbacked over backed", "x", of_what="against backed"),
    "stalls": MetricSpec("mean call", "ms", is_explained=False),
    "memory": MetricSpec("peak memory", "MB", _MORE, "memory", CostSpec("memory_mb", 0.01, floor=1, least_change=4)),
    "memory_growth": MetricSpec("memory growth", "kB a call", is_count=True, is_explained=False),
    "compile_time": MetricSpec(
        "compile time",
        "s",
        of_what="to compile",
        cost=CostSpec("compile_work", 0.05, floor=0.1, least_change=1, needs_cold=True),
    ),
    "warm_start": MetricSpec(
        "warm start",
        "s",
        of_what="to start with a filled cache",
        cost=CostSpec("warm_start_s", 0.05, floor=0.1, least_change=0.25, needs_warm=True),
        is_explained=False,
    ),
    "call_overhead": MetricSpec(
        "call overhead",
        "µs",
        of_what="outside the graphs",
        cost=CostSpec("call_overhead_us", 0.03, floor=1, least_change=2, is_timed=True),
    ),
}
COSTS: dict[Metric, CostSpec] = {name: spec.cost for name, spec in METRICS.items() if spec.cost}
