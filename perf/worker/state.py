"""Undoes what a call did to its arguments and to the model."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .tensors import attributes, tensors_in, walk


class Snapshot:
    """The contents of every container, object and tensor under a value. Parameters are too large to copy."""

    def __init__(self, value: Any, path: str) -> None:
        self._value, self._path = value, path
        self._holders: list[tuple[Any, Any]] = []
        self._tensors: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._before = tensors_in(value, path)
        self._undo: dict[int, Callable[[], None]] = {}
        for _, each in walk(value):
            if isinstance(each, torch.Tensor):
                if not isinstance(each, torch.nn.Parameter) and each.layout == torch.strided:
                    self._tensors[id(each)] = (each, each.detach().clone())
                continue
            tables = [vars(each)["_buffers"]] if isinstance(each, torch.nn.Module) else []
            for holder in (each, *tables):
                if isinstance(holder, (dict, list, deque)) or attributes(holder):
                    self._holders.append((holder, _contents(holder)))

    def record_changes(self) -> dict[str, torch.Tensor]:
        """Records what a call changed, for `restore` to undo. Returns the tensors that were written or replaced."""
        for holder, saved in self._altered():
            self._undo[id(holder)] = partial(_refill, holder, saved)
        written = {key for key, (tensor, saved) in self._tensors.items() if not _equal(tensor, saved)}
        for key in written:
            self._undo[key] = partial(_rewrite, *self._tensors[key])
        now = tensors_in(self._value, self._path)
        return {path: each for path, each in now.items() if id(each) in written or self._before.get(path) is not each}

    def originals(self) -> dict[str, torch.Tensor]:
        return {path: self._tensors[id(each)][1] for path, each in self._before.items() if id(each) in self._tensors}

    def is_rearranged(self) -> bool:
        """Whether an attribute or item was set, as opposed to a tensor written in place."""
        return bool(self._altered())

    def restore(self) -> None:
        for undo in self._undo.values():
            undo()

    def restore_tensors(self) -> None:
        for tensor, saved in self._tensors.values():
            if not _equal(tensor, saved):
                _rewrite(tensor, saved)

    def _altered(self) -> list[tuple[Any, Any]]:
        return [(holder, saved) for holder, saved in self._holders if not _same(_contents(holder), saved)]


def _contents(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, dict):
        return dict(holder)
    return dict(enumerate(holder)) if isinstance(holder, (list, deque)) else attributes(holder)


def _same(now: dict[Any, Any], saved: dict[Any, Any]) -> bool:
    return now.keys() == saved.keys() and all(now[key] is each for key, each in saved.items())


def _refill(holder: Any, saved: dict[Any, Any]) -> None:
    if isinstance(holder, dict):
        holder.clear()
        for key, each in saved.items():
            holder[key] = each
    elif isinstance(holder, (list, deque)):
        holder.clear()
        holder.extend(saved.values())
    else:
        for name in attributes(holder).keys() - saved.keys():
            object.__delattr__(holder, name)
        for name, each in saved.items():
            object.__setattr__(holder, name, each)


def _equal(tensor: torch.Tensor, saved: torch.Tensor) -> bool:
    if tensor.shape != saved.shape or tensor.dtype != saved.dtype:
        return False
    return torch.equal(tensor, saved) or bool(((tensor == saved) | ((tensor != tensor) & (saved != saved))).all())


def _rewrite(tensor: torch.Tensor, saved: torch.Tensor) -> None:
    if tensor.shape == saved.shape and tensor.dtype == saved.dtype:
        tensor.detach().copy_(saved)
    else:
        tensor.data = saved.clone()
