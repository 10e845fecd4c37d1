"""The models of a TorchBench checkout. Its own `Model` class builds each one, and the inputs at each batch size."""

import copy
import functools
import importlib
import importlib.util
import os
import sys
import unittest
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

_PACKAGE = "torchbenchmark"


def model(folder: str, test: str, device: str, checkout: str | None = None) -> Any:
    try:
        return _build(checkout, folder, test, device, None)[0]
    except NotImplementedError as error:  # how a model of TorchBench says that it lacks this device or test
        raise unittest.SkipTest(f"TorchBench does not run {folder} here: {error}") from None


def inputs(folder: str, test: str, device: str, checkout: str | None = None, batch: int | None = None) -> Any:
    return copy.deepcopy(_example(checkout, folder, test, device, batch))


@functools.lru_cache(maxsize=8)
def _example(checkout: str | None, folder: str, test: str, device: str, batch: int | None) -> Any:
    """The inputs at one batch size. They are cached, since a whole model is built to get them."""
    example = _build(checkout, folder, test, device, batch)[1]
    return dict(example) if isinstance(example, Mapping) else example


def _build(checkout: str | None, folder: str, test: str, device: str, batch: int | None) -> Any:
    """The module and its example inputs. A `batch` of None is the model's own."""
    root = _root(checkout)
    if not (root / _PACKAGE / folder / "__init__.py").is_file():
        raise unittest.SkipTest(f"This checkout of TorchBench has no {_PACKAGE}/{folder}")
    with _inside(root):
        try:
            kind = importlib.import_module(f"{_PACKAGE}.{folder.replace('/', '.')}").Model
            if not hasattr(kind, "name"):  # TorchBench's own loader sets it, and some models read it
                kind.name = Path(folder).name
            return kind(test=test, device=device, batch_size=batch, extra_args=[]).get_module()
        except ModuleNotFoundError as error:
            advice = f"Run `python install.py {Path(folder).name}` in the TorchBench checkout."
            raise ModuleNotFoundError(f"{error}. {advice}", name=error.name) from error


def _root(checkout: str | None) -> Path:
    if checkout is not None:
        root = Path(checkout).expanduser().resolve()
        if not (root / _PACKAGE / "__init__.py").is_file():
            raise FileNotFoundError(f"{checkout} has no {_PACKAGE}/. Set `args.checkout` to a clone of TorchBench.")
        return root
    spec = importlib.util.find_spec(_PACKAGE)
    if spec is None or spec.origin is None:
        raise FileNotFoundError("TorchBench was not found. Clone pytorch/benchmark, and give -c args.checkout=PATH.")
    return Path(spec.origin).parents[1]


@contextmanager
def _inside(root: Path) -> Iterator[None]:
    """Makes the checkout importable, and the working directory for a while, as its models expect.

    Afterwards it restores `torch.manual_seed`, which TorchBench replaces with one that ignores its argument.
    """
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    folder, manual_seed = Path.cwd(), torch.manual_seed
    os.chdir(root)
    try:
        yield
    finally:
        os.chdir(folder)
        torch.manual_seed = manual_seed
