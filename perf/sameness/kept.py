"""Keeps records, durations and compiled code on this machine, so that a later `drperf compare` knows its base."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

from pydantic import ValidationError

from drperf.perf import suites, worker
from drperf.perf.environments.cache import Cache, cache_root
from drperf.perf.environments.interpreters import describe, interpreter
from drperf.perf.environments.site import Unusable
from drperf.perf.environments.toolchain import toolchain
from drperf.perf.git import Git
from drperf.perf.measure.device import cpu_model, usable_cores
from drperf.perf.model.case import Case, Mode
from drperf.perf.model.comparison import Tree
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Job
from drperf.perf.model.sameness import Dependencies, ProgramRecord
from drperf.perf.processes.credentials import without_credentials
from drperf.perf.sameness.touches import why_unseen
from drperf.perf.value import Value, digest

REUSE_SETTING = "drperf.reuse"
"""In a repository's git config, `false` keeps its runs from reading or leaving records."""
_KEPT_PER_CELL = 8
# These differ from one shell to the next.
_OF_THE_SHELL = re.compile(r"_|(OLD)?PWD|SHLVL|LINES|COLUMNS|WINDOWID|STY|(TERM|SSH|TMUX|XDG_SESSION|PYTEST|GIT)\w*")


@contextmanager
def kept_records(job: Job, source: Git | Path) -> Iterator["KeptRecords | None"]:
    """Yield this machine's records for a repository or folder, or None where its git config forbids them."""
    git = source if isinstance(source, Git) else Git(source)
    with Cache(cache_root()) as kept:
        is_allowed = git.ask("config", "--type=bool", REUSE_SETTING) != "false"
        yield KeptRecords(kept, git, job) if is_allowed else None


class _KeptRecord(Value):
    """`stamps` is a hash of the state of the files that it read and git does not track."""

    record: ProgramRecord
    commit: str | None
    stamps: str


class KeptRecords:
    """Records are kept by machine, packages, variables and Dr. Perf's own code. A change to any starts afresh."""

    def __init__(self, kept: Cache, git: Git, job: Job) -> None:
        self._cache, self._git, self._device, self._python = kept, git, job.device or "cpu", job.python
        bases = {pair.merge_base for pair in job.comparison.pairs}
        self._merge_bases = {tree.tree: tree for tree in job.comparison.trees if tree.tree in bases}
        self._is_ancestor = cache(lambda old, new: git.ask("merge-base", "--is-ancestor", old, new) is not None)

    def candidates(self, case: Case, mode: Mode, base: Tree) -> Iterator[ProgramRecord]:
        """Yield the records of the base and of its ancestors, newest first. Another branch's can excuse nothing."""
        for file in sorted(self._files(case, mode), key=lambda each: each.stem != f"{mode}-{base.tree}"):
            with suppress(OSError, ValidationError):
                kept = _KeptRecord.model_validate_json(file.read_bytes())
                is_behind = kept.commit and base.commit and self._is_ancestor(kept.commit, base.commit)
                is_trusted = kept.record.tree == base.tree or is_behind
                if is_trusted and kept.stamps == self._stamps(kept.record.dependencies):
                    file.touch()
                    yield kept.record

    def add(self, case: Case, record: ProgramRecord, tree: Tree) -> None:
        kept = _KeptRecord(record=record, commit=tree.commit, stamps=self._stamps(record.dependencies))
        with suppress(OSError):  # a cache that cannot be written must not cost a run its results
            _write(self._folder(case) / f"{record.mode}-{record.tree}.json", kept.model_dump_json())
            for old in self._files(case, record.mode)[_KEPT_PER_CELL:]:
                old.unlink()

    def compile_cache(self, case: Case, mode: Mode, tree: str) -> Path | None:
        """Return a lasting folder for a merge base's compiled code, or None where it must be compiled afresh.

        That is so where compile time is judged, and where no record says which untracked files the code depends on.
        """
        if tree not in self._merge_bases or "compile_time" in case.metrics:
            return None
        record = next(self.candidates(case, mode, self._merge_bases[tree]), None)
        if record is None or why_unseen(record):
            return None
        return self._cache.growing("compiled", [self._machine, case.key, mode, tree, self._stamps(record.dependencies)])

    def timing_s(self, case: Case) -> float | None:
        """Return the seconds that timing one of the case's cells last took, or None if it never was timed here."""
        with suppress(OSError, ValueError):
            return float((self._folder(case) / "seconds").read_text())
        return None

    def add_timings(self, cases: Sequence[Case], rounds: Sequence[Round]) -> None:
        """Remember what clearing a cell on two trees costs, from each case's first two timed rounds."""
        for case in cases:
            first = [taken for taken in rounds if taken.case == case.key and taken.is_timed][:2]
            if first and first[0].cold:
                with suppress(OSError):
                    _write(self._folder(case) / "seconds", str(sum(2 * r.seconds / len(r.samples) for r in first)))

    def journal(self, job: Job) -> Path:
        """Return the file for the rounds of a bisection, which only the same one on this machine finds."""
        ends = [each.commit for each in (job.comparison.trees[0], job.comparison.trees[-1])]
        return self._cache.growing("bisection", [self._machine, ends, [*job.comparison.every_case]]) / "rounds.jsonl"

    def _files(self, case: Case, mode: Mode) -> list[Path]:
        with suppress(OSError):
            return sorted(self._folder(case).glob(f"{mode}-*.json"), key=lambda each: -each.stat().st_mtime_ns)
        return []

    def _folder(self, case: Case) -> Path:
        return self._cache.growing("records", [self._machine, case.key])

    @cached_property
    def _machine(self) -> str:
        try:
            python = describe(interpreter(self._python)).model_dump(mode="json")
        except Unusable:  # its workers will say what is wrong
            python = None
        variables = {
            name: each for name, each in without_credentials(os.environ).items() if not _OF_THE_SHELL.fullmatch(name)
        }
        sources = (file for package in (worker, suites) for file in Path(package.__path__[0]).rglob("*.py"))
        ours = sorted(_stamp(file) for file in sources)
        hardware = [self._device, cpu_model(), usable_cores()]
        return digest([str(self._git.path.resolve()), python, variables, toolchain(), hardware, ours])

    def _stamps(self, used: Dependencies) -> str:
        """Hash the state of what git cannot compare: ignored files, and those outside the repository."""
        paths = {*used.read, *used.probed, *used.listed, *used.functions}
        inside = [path for path in paths if any(f"{path}/".startswith(each) for each in self._ignored)]
        for folder, name in (posixpath.split(each.rstrip("/")) for each in self._ignored):
            if folder in used.listed or name.partition(".")[0] in used.modules.get(folder, ()):
                inside.append(posixpath.join(folder, name))
        files = [*(self._git.path / path for path in sorted(inside)), *map(Path, used.outside)]
        return digest([_stamp(file) for file in files if file.exists()])

    @cached_property
    def _ignored(self) -> list[str]:
        """The checkout's ignored files and folders, each with a slash at its end."""
        listed = self._git.raw("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        paths = os.fsdecode(listed).split("\0")[:-1]
        return [f"{path.rstrip('/')}/" for path in paths if "__pycache__" not in path]


def _stamp(file: Path) -> str:
    with suppress(OSError):
        found = file.stat()
        return f"{file} {found.st_size} {found.st_mtime_ns}"
    return str(file)


def _write(file: Path, text: str) -> None:
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(file)
