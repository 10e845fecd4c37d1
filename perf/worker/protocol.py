"""Answers the coordinator, one JSON line for each: start, build, prepare, any number of turns, finish.

A reply's `found` holds fields of the sample. One whose status is not ok is the last.
"""

import faulthandler
import gc
import importlib.util
import json
import os
import resource
from typing import Any

from . import loading
from .faults import ROOT, Failure, blamed_on


def serve(commands_fd: int, replies_fd: int) -> None:
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would land in the user's folder
    for descriptor in (commands_fd, replies_fd):
        os.set_inheritable(descriptor, False)
    loading.enter_tree()
    found: dict[str, Any] = {}
    cell = None
    with os.fdopen(commands_fd) as commands, os.fdopen(replies_fd, "w") as replies:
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
                found.update(status=failure.status, fault=failure.fault)
            print(json.dumps({**reply, "found": found}), file=replies, flush=True)
            found.clear()
    os._exit(0)


def _new_cell(settings: dict[str, Any], found: dict[str, Any]) -> Any:
    torch = importlib.util.find_spec("torch")
    is_under_test = torch is not None and (torch.origin or "").startswith(str(ROOT / "torch"))
    with blamed_on("load" if is_under_test else "infrastructure"):
        from .cell import Cell
    gc.freeze()
    return Cell(found=found, **settings)
