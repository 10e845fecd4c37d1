"""Tells the tree's files from installed ones, and the tree's own code from the rest."""

import functools
import os
import re

from .. import tree

_PRIVATE_FOLDERS = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TMPDIR")
_TORCH = ("torch/", "torchgen/", "functorch/")
_real_folder = functools.cache(os.path.realpath)


@functools.cache
def roots() -> tuple[str, ...]:
    """The folders that hold the tree's files: its checkout, and an overlay's packages."""
    others = (each.resolve() for each in tree.import_path)
    return str(tree.root), *(str(each) for each in others if not each.is_relative_to(tree.root))


@functools.cache
def in_tree(file: str) -> str | None:
    """The repository's path for an absolute one, or None if it is outside. The root itself is ""."""
    if not file.startswith("/"):
        return None
    folder, _, name = file.rpartition("/")
    if not f"{_real_folder(folder or '/')}/{name}".startswith(roots()) and not file.startswith(roots()):
        return None
    for path in (os.path.realpath(file), os.path.normpath(file)):
        for root in roots():
            if path == root or path.startswith(f"{root}/"):
                return path[len(root) + 1 :]
    return None


def is_torchs(path: str) -> bool:
    return path.startswith(_TORCH)


@functools.cache
def is_users(file: str) -> bool:
    """Whether the file is the tree's and not torch's, which is the tree's too when torch is under test."""
    path = in_tree(file)
    return path is not None and not is_torchs(path)


def masked(text: str) -> str:
    """The text without the names of this worker's folders, which differ from tree to tree."""
    return _own_folders().sub("<own>", text)


@functools.cache
def _own_folders() -> re.Pattern[str]:
    # The name of a case's module can hold that of the checkout.
    in_module_name = re.sub(r"\W", "_", f"{tree.root.parent.name}_{tree.root.name}")
    private = filter(None, map(os.environ.get, _PRIVATE_FOLDERS))
    names = {*roots(), *private, in_module_name, re.sub(r"\W", "_", tree.root.name)}
    return re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
