"""Turns a tree into a Site by one of four strategies: checkout, overlay, wheel or build."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from drperf.perf.environments.builds import build
from drperf.perf.environments.built import BuiltTorch
from drperf.perf.environments.bytecode import borrow_bytecode, own_packages, precompile
from drperf.perf.environments.cache import Cache
from drperf.perf.environments.confined import confined, require_all_inside
from drperf.perf.environments.history import CommitHistory
from drperf.perf.environments.ignored.provide import IgnoredFiles
from drperf.perf.environments.installed import imported_folders, with_copies_first, with_own_copies
from drperf.perf.environments.interpreters import describe, require_own_torch
from drperf.perf.environments.overlay import PACKAGES, check_overlay, hard_link, lay_over
from drperf.perf.environments.parts import patch_wheel
from drperf.perf.environments.pins import pinned, with_pins
from drperf.perf.environments.shadowing import link_to_built
from drperf.perf.environments.site import Site, infra_error
from drperf.perf.environments.submodules import Submodules
from drperf.perf.environments.wheels import wheel_of
from drperf.perf.model.environment import Environment
from drperf.perf.processes.sandbox import Grants, current_isolation


class Strategies:
    """Checkouts go under `scratch`, which the caller removes. `trees` are the compared ones, the merge base first."""

    def __init__(
        self,
        history: CommitHistory,
        trees: Sequence[str],
        kept: Cache,
        scratch: Path,
        on_progress: Callable[[str], None],
    ) -> None:
        self._history, self._git, self._cache = history, history.git, kept
        self._scratch, self._on_progress = scratch, on_progress
        self._trees = trees
        self._users_checkout = self._git.path.resolve() if (self._git.path / ".git").exists() else None
        self._imported = cache(imported_folders)
        self._describe = cache(describe)
        self._built_torch = cache(BuiltTorch)
        self._commit_of = cache(BuiltTorch.commit)
        self._compiled: Path | None = None
        self._isolation = current_isolation()

    def site(self, tree: str, environment: Environment, program: str, own: Path | None = None) -> Site:
        """Prepares the tree. `own` is the user's folder of it. Only `checkout` uses that, as the others write."""
        site = self._importable(tree, environment, program, own)
        if self._users_checkout and not own:
            site = with_own_copies(site, self._users_checkout, self._imported(program, self._users_checkout))
        if site.is_disposable and self._ignored:
            site = self._ignored.add_to(site, builds_its_own=environment.strategy != "checkout")
        return confined(site, self._scratch, self._isolation) if self._isolation else site

    @cached_property
    def _ignored(self) -> IgnoredFiles | None:
        """The user's ignored files. None for a bare repository, which is what the bot's runners have."""
        return IgnoredFiles(self._git, self._trees, self._scratch, self._on_progress) if self._users_checkout else None

    def _importable(self, tree: str, environment: Environment, program: str, own: Path | None) -> Site:
        site = Site(program, self._scratch, ())
        if environment.pins:
            pins, progress = pinned(self._git, tree, environment), partial(self._progress, tree)
            layer = with_pins(pins, environment, self._describe(program), self._cache, progress)
            notes = () if pins else ("No file of the tree matches `environment.pins`, so nothing was installed.",)
            site = replace(site, python=layer.program, variables=layer.variables(program), notes=notes)
            site = _reading(site, layer.folder.parent)
        match environment.strategy:
            case "checkout":
                if own:
                    return _rooted(site, own, is_disposable=False)
                return self._checkout(site, tree, environment, program)
            case "overlay":
                site = self._overlay(site, tree, environment, program)
            case "wheel":
                packages = wheel = self._wheel(program, self._history.parts.get(tree, tree), environment)[0]
                if tree in self._history.parts:
                    packages = self._cache.scratch() / "site-packages"
                    patch_wheel(self._git, self._history.parts[tree], tree, wheel, packages)
                    precompile(program, [packages])
                    site = _reading(site, wheel)
                site = self._checkout(_reading(site, packages), tree, environment, program, packages)
            case "build":
                site = self._build(site, tree, environment, program)
        if tree == self._history.baseline(tree):
            require_own_torch(site)
        return site

    def _overlay(self, site: Site, tree: str, environment: Environment, program: str) -> Site:
        baseline, stated = self._history.baseline(tree), environment.commit
        if environment.wheel or environment.artifact:
            folder, found_by = self._wheel(program, baseline, environment)
            site = _reading(site, folder)
            if environment.has_wheel_per_commit:
                stated = stated or found_by or next(iter(self._history.commits(baseline)), None)
        elif installed := self._describe(site.python, site.grants).torch:
            folder = installed.parent
            if site.grants.read and installed != self._describe(program).torch:  # the pins brought it
                for name in PACKAGES:
                    require_all_inside(site.grants.read[0], folder / name)
        else:
            raise infra_error(f"{site.python} has no torch to overlay. Install one there, or set `environment.wheel`.")
        built = self._built_torch(folder)
        commit = self._commit_of(built, self._history, baseline, stated)
        note = check_overlay(self._history, built, commit, tree, environment)
        # The cache is more likely than /tmp to share a file system with torch, which hard links need.
        packages = self._cache.scratch() / "site-packages"

        def fill(checkout: Path) -> None:
            lay_over(self._git, built, commit, tree, environment, checkout, packages)
            precompile(program, [packages], in_parallel=not (packages / "torch" / "__pycache__").exists())

        # All overlays of one torch have its headers and libraries, so workers can share what they compile from them.
        variables = {**site.variables, "DRPERF_BUILT_TORCH": str(folder / "torch")}
        site = replace(site, variables=variables, notes=(*site.notes, note))
        return self._checkout(_reading(site, packages), tree, environment, program, packages, fill)

    def _wheel(self, program: str, tree: str, environment: Environment) -> tuple[Path, str | None]:
        self._progress(tree, "getting the wheel")
        return wheel_of(self._history, tree, environment, self._describe(program), self._cache)

    def _build(self, site: Site, tree: str, environment: Environment, program: str) -> Site:
        def export(folder: Path) -> None:
            self._export(tree, environment, folder, fill=environment.submodules is not False, fetch=True)
            self._progress(tree, "building")

        under, python = (site.python, program), self._describe(site.python, site.grants)
        layer, built_in_place = build(tree, export, environment, python, under, self._cache, site.grants)
        site = _reading(replace(site, python=layer.program, variables=layer.variables(*under)), layer.folder.parent)
        if built_in_place and (self._isolation or (self._ignored and self._ignored.exist)):
            # The build is kept for later runs, so ignored files and an isolated job's writes go into a copy.
            copy = self._cache.scratch() / "tree"
            shutil.copytree(
                built_in_place, copy, symlinks=True, copy_function=shutil.copy2 if self._isolation else hard_link
            )
            imported = imported_folders(layer.program, built_in_place.resolve(), site.grants)
            return with_copies_first(_rooted(site, copy), imported)
        if built_in_place:
            return _rooted(site, built_in_place)
        return self._checkout(site, tree, environment, program, layer.packages)

    def _checkout(
        self,
        site: Site,
        tree: str,
        environment: Environment,
        program: str,
        packages: Path | None = None,
        fill_packages: Callable[[Path], None] = lambda _checkout: None,
    ) -> Site:
        """Checks the tree out. The packages in `packages` replace the checkout's sources of the same names."""
        self._progress(tree, "checking out")
        folder = Path(tempfile.mkdtemp(prefix=f"{tree[:12]}-", dir=self._scratch))
        # Beside binaries that are built already, submodules are only their sources, and torch's are huge.
        fill = packages is None if environment.submodules is None else environment.submodules
        if empty := self._export(tree, environment, folder, fill, fetch=bool(environment.submodules)):
            others = f" and {len(empty) - 1} more" if len(empty) > 1 else ""
            note = f"The submodule {empty[0]!a}{others} stayed empty. `environment.submodules: true` fetches them."
            site = replace(site, notes=(*site.notes, note))
        if packages:
            fill_packages(folder)
            link_to_built(folder, packages)
        if self._compiled and not self._isolation:  # the earlier tree's code may have rewritten its bytecode
            borrow_bytecode(folder, self._compiled)
        precompile(program, own_packages(folder))
        self._compiled = folder
        site = _rooted(site, folder)
        return replace(site, import_path=(packages, *site.import_path)) if packages else site

    def _export(self, tree: str, environment: Environment, folder: Path, fill: bool, fetch: bool) -> list[str]:
        """Writes the tree's files into the folder. Returns the submodules that were wanted but stay empty."""
        self._git.export(tree, folder)
        return Submodules(self._cache, fetch, environment.timeout).fill(self._git, tree, folder) if fill else []

    def _progress(self, tree: str, doing: str) -> None:
        self._on_progress(f"tree {tree[:8]}: {doing}")


def _rooted(site: Site, folder: Path, is_disposable: bool = True) -> Site:
    rooted = Site.in_place(site.python, folder)
    return replace(rooted, variables=site.variables, notes=site.notes, is_disposable=is_disposable, grants=site.grants)


def _reading(site: Site, folder: Path) -> Site:
    return replace(site, grants=site.grants + Grants(read=(folder,)))
