"""Time to first token and tokens a second, derived from the latencies of the `generation` suite's cells."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from drperf.perf.model.case import Case, CellKey, Mode
from drperf.perf.model.findings import Cell
from drperf.perf.value import Value


class GenerationSpeed(Value):
    """A model's prefill and decode cells in one mode on one tree. A step that was not timed leaves its fields None."""

    model: str
    mode: Mode
    tree: str
    batch: int
    prompt_tokens: int = Field(description="In each sequence")
    first_token_ms: float | None = Field(default=None, description="The latency of prefill")
    next_token_ms: float | None = Field(default=None, description="The latency of one decode step")
    tokens_per_s: float | None = Field(default=None, description="Decoded, over the whole batch")


def generation_speeds(cases: Mapping[str, Case], cells: Iterable[Cell]) -> tuple[GenerationSpeed, ...]:
    """Join each model's prefill and decode cells. `cases` are by key. A cell with wrong outputs is left out."""
    joined: dict[GenerationSpeed, dict[str, float]] = {}
    for cell in cells:
        case = cases.get(CellKey.parse(cell.cell).case)
        if not (case and _is_generation(case) and cell.latency_ms) or cell.accurate is False:
            continue
        step, batch = case.args["step"], case.sizes["batch"]
        model = case.name.replace(f"[{step}]", "", 1)
        row = GenerationSpeed(model=model, mode=cell.mode, tree=cell.tree, batch=batch, prompt_tokens=case.sizes["seq"])
        figures = joined.setdefault(row, {})
        if step == "prefill":
            figures["first_token_ms"] = cell.latency_ms
        else:
            figures |= {"next_token_ms": cell.latency_ms, "tokens_per_s": 1000 * batch / cell.latency_ms}
    return tuple(row.model_copy(update=figures) for row, figures in joined.items())


def _is_generation(case: Case) -> bool:
    has_step = case.args.get("step") in ("prefill", "decode")
    return case.model.startswith("@generation:") and has_step and {"batch", "seq"} <= case.sizes.keys()
