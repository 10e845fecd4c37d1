"""`drperf`, with every round answered from the file in $ROUNDS. Hundreds of real cells would take hours."""

import json
import os
import uuid
from pathlib import Path

from drperf.bot.cli import main
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.evidence import Round, RoundSpec


def _take(_: RoundRunner, order: RoundSpec) -> Round:
    """Parsed anew each time, as a worker's replies are."""
    taken = json.loads(Path(os.environ["ROUNDS"]).read_text())
    thorough = order.workers[0].thorough
    recorded = taken["first" if thorough else "later"]
    by_mode = {sample["mode"]: json.dumps(sample) for sample in recorded["samples"]}
    samples = [{**json.loads(by_mode[seat.mode]), "tree": seat.tree} for seat in order.workers]
    for sample in samples if thorough else ():
        sample["program"]["code"] += f"\n# {order.case.name}"  # cases do not share their code
    fields = {"id": uuid.uuid4().hex, "case": order.case.key, "cold": thorough, "samples": samples}
    return Round.model_validate({**recorded, **fields})


if __name__ == "__main__":
    RoundRunner.take = _take  # type: ignore[method-assign,assignment]
    main()
