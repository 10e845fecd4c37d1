"""A worker's main loop: reads one JSON line for each step, calls that method of `CellRunner`, and replies with one.

A reply's `sample` holds new fields of the sample. A reply whose status is not ok is the last.
"""

import faulthandler
import json
import os
from typing import Any, NoReturn

from . import tree, work
from .edits import import_edited
from .faults import EarlyVariables, Failure, Poisoned, blamed_on, fault
from .recording.watcher import Watcher
from .sample import SampleBuilder


def serve(import_path: list[str], commands_fd: int, replies_fd: int) -> NoReturn:
    faulthandler.enable()
    for descriptor in (commands_fd, replies_fd):
        os.set_inheritable(descriptor, False)
    tree.enter(import_path)
    sample = SampleBuilder()
    cell = None
    with os.fdopen(commands_fd) as commands, os.fdopen(replies_fd, "w", encoding="utf-8", errors="replace") as replies:
        for line in commands:
            arguments = json.loads(line)
            step = arguments.pop("step")
            reply = {}
            try:
                with blamed_on("run"):
                    if cell is None:
                        cell = _new_cell(arguments, sample)
                        arguments = {}
                    reply = getattr(cell, step)(**arguments)
            except Failure as failure:
                sample.set(status=failure.status, fault=failure.fault)
            except Poisoned as poisoned:
                sample.set(status="error", fault=fault("run", f"A device-side assert fired at {poisoned.sizes}"))
                reply = {"rejected": poisoned.sizes}
            except EarlyVariables as early:
                reply = {"variables": early.variables}
            reply = {**reply, "sample": sample.take(), "work_s": work.take()}
            # Unescaped, so that the file replaces lone surrogates, which no result may hold.
            print(json.dumps(reply, ensure_ascii=False), file=replies, flush=True)
    os._exit(0)


def _new_cell(settings: dict[str, Any], sample: SampleBuilder) -> Any:
    import_edited(settings.pop("edits"))
    watcher = Watcher() if settings.pop("records") else None
    diagnosis, requests = settings.pop("diagnosis"), settings.pop("requests")
    with blamed_on("load" if tree.has_torch() else "infrastructure"):
        from .cell import CellRunner
        from .diagnosis import DiagnosticRunner
        from .recording.runner import RecordingRunner
        from .traffic import TrafficRunner
    if watcher:
        return RecordingRunner(watcher, sample=sample, **settings)
    if diagnosis:
        return DiagnosticRunner(**diagnosis, sample=sample, **settings)
    if requests:
        return TrafficRunner(requests, sample=sample, **settings)
    return CellRunner(sample=sample, **settings)
