"""Answers the coordinator, one JSON line for each: start, build, prepare, turns, finish and the steps after it.

A reply's `found` holds fields of the sample. One whose status is not ok is the last.
"""

import faulthandler
import json
import os
from typing import Any, NoReturn

from . import tree, work
from .faults import EarlyVariables, Failure, Poisoned, blamed_on, fault
from .found import Found


def serve(import_path: list[str], commands_fd: int, replies_fd: int) -> NoReturn:
    faulthandler.enable()
    for descriptor in (commands_fd, replies_fd):
        os.set_inheritable(descriptor, False)
    tree.enter(import_path)
    found = Found()
    cell = None
    with os.fdopen(commands_fd) as commands, os.fdopen(replies_fd, "w", encoding="utf-8", errors="replace") as replies:
        for line in commands:
            arguments = json.loads(line)
            step = arguments.pop("step")
            reply = {}
            try:
                with blamed_on("run"):
                    if cell is None:
                        cell = _new_cell(arguments, found)
                        arguments = {}
                    reply = getattr(cell, step)(**arguments)
            except Failure as failure:
                found.set(status=failure.status, fault=failure.fault)
            except Poisoned as poisoned:
                found.set(status="error", fault=fault("run", f"A device-side assert fired at {poisoned.sizes}"))
                reply = {"rejected": poisoned.sizes}
            except EarlyVariables as early:
                reply = {"variables": early.variables}
            reply = {**reply, "found": found.take(), "work_s": work.take()}
            # Unescaped, so that the file replaces lone surrogates, which no result may hold.
            print(json.dumps(reply, ensure_ascii=False), file=replies, flush=True)
    os._exit(0)


def _new_cell(settings: dict[str, Any], found: Found) -> Any:
    with blamed_on("load" if tree.has_torch() else "infrastructure"):
        from .cell import Cell
    return Cell(found=found, **settings)
