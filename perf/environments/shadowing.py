"""Keeps a checkout's unbuilt sources from shadowing the packages that were built from them."""

import shutil
from pathlib import Path


def shadowed(checkout: Path, packages: Path) -> list[Path]:
    """The checkout's packages and modules that the folder `packages` also has."""
    roots = (root for root in (checkout, checkout / "src") if not root.is_symlink())
    found = (root / each.name for root in roots for each in packages.iterdir())
    return [each for each in found if (each if each.suffix == ".py" else each / "__init__.py").is_file()]


def link_to_built(checkout: Path, packages: Path) -> None:
    """Replaces shadowed sources with links to the built packages, for child processes that start in the checkout."""
    for each in shadowed(checkout, packages):
        if each.is_symlink() or each.is_file():
            each.unlink()
        else:
            shutil.rmtree(each)
        each.symlink_to(packages / each.name)
