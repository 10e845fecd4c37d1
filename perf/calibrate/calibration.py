"""What a calibration found. `drperf calibrate --json` writes it as it is."""

from typing import Literal

from pydantic import Field

from drperf.perf.model.case import Mode
from drperf.perf.model.findings import Verdict
from drperf.perf.model.metrics import Metric
from drperf.perf.value import Value

Plant = Literal["nothing", "wrong_output", "pinned_size", "slowdown"]
Grade = Literal["right", "wrong", "undecided", "skipped"]
Overall = Literal["right", "wrong", "undecided"]
EXIT_STATUS: dict[Overall, int] = {"right": 0, "wrong": 1, "undecided": 3}


class GradedVerdict(Value):
    """What the judge made of one planted change in one cell, and whether that is right."""

    case: str
    mode: Mode
    plant: Plant
    grade: Grade
    metric: Metric | None = None
    verdict: Verdict | None = None
    reason: str = Field(default="", description="The judge's own words")
    skipped_for: str | None = Field(default=None, description="A code for why this cell cannot show the change")
    rounds: int = 0
    planted: float | None = Field(default=None, description="The size of the slowdown")
    change: float | None = Field(default=None, description="Of the latency, as it was measured")


class CellNoise(Value):
    """How steady a cell's latency is, and the smallest slowdowns that are then blocked nine times in ten."""

    case: str
    mode: Mode
    latency_ms: float | None
    noise: float = Field(description="The standard deviation of the log latency, from one process to the next")
    df: float = Field(description="The degrees of freedom behind `noise`")
    threshold: float
    detectable_soon: float = Field(description="In the fewest rounds that can confirm a small change")
    detectable: float = Field(description="In all the rounds that a cell may get")


class PushCost(Value):
    """The seconds that a push takes where every cell is timed."""

    cases: int
    unchanged_s: float
    is_settled: bool = Field(description="False if the rounds were cut short, so that it costs more")
    slowdown_s: float | None = Field(default=None, description="For a case with the planted slowdown, on average")


class GpuCheck(Value):
    """How one part of the GPU path went. `code` and `values` are worded in templates/calibrate/words.txt."""

    part: Literal["events", "graphs", "monitor", "resident"]
    result: Literal["works", "failed", "unavailable", "not_run"]
    code: str
    values: dict[str, str | float] = Field(default_factory=dict)


class Advice(Value):
    """Something that unsettles this machine's timings. It is worded in templates/calibrate/words.txt."""

    code: str
    values: dict[str, str | float] = Field(default_factory=dict)


class Calibration(Value):
    format: Literal[1] = 1
    outcome: Overall
    stopped: str | None = Field(default=None, description="Why it ended early")
    answers: tuple[GradedVerdict, ...]
    cells: tuple[CellNoise, ...]
    push: PushCost | None
    gpu: tuple[GpuCheck, ...]
    advice: tuple[Advice, ...]
    environment: dict[str, str]
    rounds: int
