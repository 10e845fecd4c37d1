"""The inputs for judging one case between two trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from drperf.perf.judge.noise import Pool
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Comparison, History, Noise
from drperf.perf.model.evidence import Place, Round
from drperf.perf.model.metrics import BANDS, Metric
from drperf.perf.model.sameness import Sameness


@dataclass(frozen=True, slots=True)
class CaseComparison:
    comparison: Comparison
    case: Case
    rounds: Sequence[Round]
    base: str
    head: str
    pools: Mapping[Metric, Pool]
    tests: int
    last: bool  # no more rounds will be taken
    proofs: Mapping[tuple[str, Mode, str, str], Sameness]  # by case, mode, base and head

    @property
    def chief_metric(self) -> Metric | None:
        """The metric under which to report a finding that applies to all costs: latency, if measured."""
        return "latency" if "latency" in self.case.metrics else next(iter(self.case.metrics), None)

    def places(self, *modes: Mode) -> frozenset[Place]:
        return frozenset((tree, mode) for tree in (self.base, self.head) for mode in modes)

    def sameness(self, mode: Mode) -> Sameness | None:
        return self.proofs.get((self.case.key, mode, self.base, self.head))

    def history(self, mode: Mode) -> History | None:
        return self.comparison.history.get(self.case.cell(mode, self.comparison.runner))

    def prior(self, mode: Mode, metric: Metric) -> Noise:
        return self.pools[metric].prior(self.case.cell(mode, self.comparison.runner), self.history(mode))

    def quarantine(self, mode: Mode, metric: Metric) -> str | None:
        """Return why the policy or trunk's history marks this metric as unstable, or None."""
        history = self.history(mode)
        return self.policy_quarantine(mode, metric) or (
            history.unstable.get("latency" if metric in BANDS else metric) if history else None
        )

    def policy_quarantine(self, mode: Mode, metric: Metric) -> str | None:
        """Return why the config or an issue quarantines this metric. Unlike history, this also saves reruns.

        A gap is quarantined if either mode's latency is.
        """
        for entry in self.comparison.quarantine:
            if entry.covers(self.case.name, mode, metric):
                return entry.reason
        if metric == "gap":
            return self.policy_quarantine("backed", "latency") or self.policy_quarantine("unbacked", "latency")
        return None
