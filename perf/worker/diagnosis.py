"""The steps of a worker that explains a cell and times nothing."""

import cProfile
import difflib
import os
import pstats
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from . import exported, faults, memory, modes, program, repro, tree
from .cell import CellRunner, Reply
from .essence import essence
from .faults import Place, is_in_torch, relative
from .internals.dry_compile import turn_off_graph_caches
from .internals.profiling import kernels_labelled, time_tracing, trace_to
from .reference import Reference
from .subject import Call, Outcome, Sizes
from .survey import Survey, allow_graph_breaks

_MAX_TEXT = 2_500_000
_MAX_FUNCTIONS = 1500
_SHORT_LOOP, _LONGEST_LOOP = 40, 2100


class DiagnosticRunner(CellRunner):
    def __init__(self, folder: str | None, **settings: Any) -> None:
        """With a `folder`, the worker's output, its tracebacks, torch's trace and generated code are written there."""
        super().__init__(**settings)
        self._folder, self._keeps_files = Path(folder or ""), bool(folder)

    def start(self) -> Reply:
        reply = super().start()
        if self._keeps_files:
            with (self._folder / "output.log").open("wb") as log:
                for descriptor in (1, 2):
                    os.dup2(log.fileno(), descriptor)
            faults.tracebacks = self._folder / "tracebacks.txt"
        if self._keeps_files and self._compiled:
            trace_to(str(self._folder / "trace"))
            turn_off_graph_caches()  # a hit would leave no trace
            self._compiled.recorder.on_source = self._save_code
        return reply

    def survey(self, generates_code: bool) -> Reply:
        """Lists the obstacles, with the text of the files that they are in."""
        survey = self._start_survey()
        survey.run(self._traced, generates_code)
        found = list(survey.sightings.values())
        stacks = [[place for place in each.pop("stack", ()) if not is_in_torch(place[0])][-3:] for each in found]
        sightings = [{name: value for name, value in each.items() if name != "place"} for each in found]
        files = _editable_files([place for stack in stacks for place in reversed(stack)])
        return {"found": {"sightings": sightings, "branches": list(survey.branches.values()), "files": files}}

    def decisions(self, tries: int) -> Reply:
        """Lists where the compiler took a general path, with how many lines of code each decision changes.

        Most change nothing, so they are flipped in groups, and only a group that changes the code is split.
        """
        survey = self._start_survey()
        survey.questions.hear_torchs_defaults()

        def code(flipped: Sequence[str]) -> list[str]:
            survey.trace(self._traced, self._traced.sizes, generates_code=True, flipped=flipped)
            return essence("\n".join(map(program.normalise, survey.code)))

        plain, found = code(()), survey.decisions
        own = [[name] for name, each in found.items() if not each["asked_at"]]
        # Those that test for an unbacked size are many, and rarely matter.
        others = sorted(
            (name for name in found if found[name]["asked_at"]), key=lambda name: found[name]["answer"] is True
        )
        groups = [*own, *filter(None, [others])]
        for _ in range(tries if plain else 0):
            if not groups:
                break
            flipped = code(group := groups.pop(0))
            changed = sum(line[0] in "+-" for line in list(difflib.unified_diff(plain, flipped, n=0))[2:])
            if changed and len(group) > 1:
                groups[:0] = [group[: len(group) // 2], group[len(group) // 2 :]]
            elif flipped:
                for name in group:
                    found[name]["lines_changed"] = changed
        return {"found": {"decisions": list(found.values())[:200]}}

    def save_reference(self, sizes: list[Sizes], folder: str) -> Reply:
        return {"found": {"results": Reference(self._call, self._target.eager, folder).save(sizes)}}

    def check_traced(self, sizes: list[Sizes], folder: str) -> Reply:
        """Compares the graphs that `survey` traced with the unedited model."""
        reference = Reference(self._call, self._target.eager, folder)
        # A loop over a size is unrolled, which takes long for a large one. While it is there, no fix is verified.
        lengths = [max((each[name] for name in self._survey.specialized), default=0) for each in sizes]
        short = [each for each, length in zip(sizes, lengths, strict=True) if length <= _SHORT_LOOP]
        long = [each for each, length in zip(sizes, lengths, strict=True) if _SHORT_LOOP < length <= _LONGEST_LOOP]
        mismatch = reference.mismatch([*short, *long[:3]], self._survey.outcome_of, stressed=short)
        return {"found": {"mismatch": mismatch}}

    def check_compiled(self, sizes: list[Sizes], folder: str) -> Reply:
        """Compares the program that `prepare` compiled with the unedited model."""

        def run(call: Call) -> Outcome:
            if self._prober.may_compile_again(call.sizes):
                return call.check(self._implementation.timed)
            with self._implementation.forbidding_recompiles():
                return call.check(self._implementation.timed)

        mismatch = Reference(self._call, self._target.eager, folder).mismatch(sizes, run, stressed=None)
        return {"found": {"mismatch": mismatch}}

    def profile_compile(self) -> Reply:
        """Compiles under Python's profiler, and gives the functions that took longest."""
        profiler, traced = cProfile.Profile(), time_tracing()
        profiler.runcall(self._compile)
        rows: dict[tuple[str, str], dict[str, Any]] = {}
        for (file, line, name), (_, calls, own_s, _, _) in vars(pstats.Stats(profiler))["stats"].items():
            if not Path(file).is_relative_to(faults.WORKER):
                where = {"name": name[:200], "file": relative(file) if line else None, "line": line or None}
                row = rows.setdefault((relative(file), name), {**where, "calls": 0, "seconds": 0.0})
                row["calls"] += calls
                row["seconds"] += own_s
        own = [
            {"name": code.co_name, "file": relative(code.co_filename), "line": code.co_firstlineno, "is_traced": True}
            | {"calls": steps, "seconds": max(seconds, 0)}
            for code, (steps, seconds) in traced.items()
            if not is_in_torch(code.co_filename)
        ]
        return {
            "found": {"functions": sorted([*rows.values(), *own], key=lambda each: -each["seconds"])[:_MAX_FUNCTIONS]}
        }

    def write_script(self) -> Reply:
        """Writes repro.py. After `prepare`, it can also make the graph break that cost the proof an error."""
        if self._case["backend"] not in exported.BACKENDS:
            fault = self._sample.shapes_fault
            fullgraph = bool(fault and fault["cause"] in ("data_dependent", "graph_break"))
            sizes = self._prober.sizes_to_reproduce(self._limits)
            spec = self._compiled.spec if self._compiled else None
            text = repro.script(self._subject, self._target, self._mode, self._marks, sizes, fullgraph, spec)
            (self._folder / "repro.py").write_text(text, "utf-8")
        return {}

    def write_profile(self) -> Reply:
        """Writes a profile of three calls, and the whole text of each graph break."""
        for event in self._compiled.recorder.breaks() if self._compiled else ():
            faults.keep_traceback(event.text)
        with kernels_labelled(), torch.profiler.profile(record_shapes=True) as profile:
            for _ in range(3):
                self._call.time(self._implementation.timed)
        profile.export_chrome_trace(str(self._folder / "profile.json"))
        return {}

    def _start_survey(self) -> Survey:
        assert self._compiled
        allow_graph_breaks(self._case)
        self._traced = self._prober.call_to_trace()
        ranges = self._prober.ranges
        self._survey = Survey(
            self._compiled,
            self._target,
            self._subject.model,
            self._marks,
            ranges,
            self._mode,
            modes.least_length(self._mode, self._case),
            self._prober.eager_accepts,
        )
        memory.release(self._device)
        return self._survey

    def _save_code(self, code: str) -> None:
        number = len(list(self._folder.glob("output_code_*.py")))
        (self._folder / f"output_code_{number}.py").write_text(code, "utf-8")


def _editable_files(places: Sequence[Place]) -> dict[str, dict[str, Any]]:
    """The text of each file as it is on disk, and whether it belongs to an installed package."""
    found: dict[str, dict[str, Any]] = {}
    room = _MAX_TEXT
    for file in dict.fromkeys(Path(file) for file, _ in places):
        with suppress(OSError, UnicodeDecodeError):
            if file.stat().st_size < room and not file.is_relative_to(faults.WORKER.parent / "suites"):
                name, room = relative(str(file)), room - file.stat().st_size
                found[name] = {"text": file.read_bytes().decode(), "is_installed": file != tree.root / name}
    return found
