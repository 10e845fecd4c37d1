"""Adds to a round's samples what no worker can know alone: what the machine lacks, and what the other trees have."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from drperf.perf.environments.site import Site
from drperf.perf.model.evidence import Fault, Lack, Sample

# An exception's own line, in a traceback or in pytest's report, and not a line of source that mentions it.
_RAISED = r"^(?:E\s+)?[\w.]*"
_LACKS: dict[Lack, str] = {
    "header": r"error: [\w./+-]+\.\w*h\w*: No such file|error: '[^']+' file not found",
    "device": rf"{_RAISED}Error: .*(?:invalid device ordinal|not (?:compiled|linked) with|deserialize object on a CUDA"
    r"|(?i:(?:cuda|gpu|mps|xpu)\b.{0,20}\b(?:not available|unavailable)|\bno (?:cuda|gpu)))",
    "package": rf"{_RAISED}(?:ModuleNotFoundError|PackageNotFoundError)\b|No module named |cannot open shared object"
    rf"|{_RAISED}ImportError: [^\0]{{0,300}}?(?:requires|[Ii]nstall)|: (?:command )?not found$",
    "file": rf"{_RAISED}(?:FileNotFoundError|EntryNotFoundError|RepositoryNotFoundError|GatedRepoError)\b"
    rf"|No such file or directory|{_RAISED}OSError: .*(?:couldn't connect|not a local folder|Can't load"
    r"|does not appear to have|no file named|Repo id must)",
}
_LARGEST_SOURCE = 2**22


def annotated(samples: Sequence[Sample], sites: Mapping[str, object]) -> tuple[Sample, ...]:
    """`sites` has each tree's Site, where it could be prepared."""
    obstacles = [fault for sample in samples if (fault := sample.obstacle) and fault.file and fault.source]
    found = []
    for sample in samples:
        update: dict[str, object] = {}
        if sample.fault and sample.fault.cause not in ("missing", "skip") and (lack := lack_of(sample.fault)):
            update["fault"] = sample.fault.model_copy(update={"lacks": lack})
        if obstacles and isinstance(site := sites[sample.tree], Site):
            update["lines_absent"] = tuple(sorted({str(each.source) for each in obstacles if _is_absent(each, site)}))
        found.append(sample.model_copy(update=update) if update else sample)
    return tuple(found)


def lack_of(fault: Fault) -> Lack | None:
    """What is missing, if that is why it failed."""
    text = f"{fault.message}\n{(fault.log or '')[-8000:]}"
    return next((kind for kind, pattern in _LACKS.items() if re.search(pattern, text, re.M)), None)


def _is_absent(obstacle: Fault, site: Site) -> bool:
    """Whether the tree has the obstacle's file, but not its line. An installed package's file counts as having it."""
    for folder in (site.folder, *site.import_path):
        with suppress(OSError, ValueError):
            file = Path(folder, str(obstacle.file)).resolve()
            if file.is_relative_to(folder.resolve()) and file.is_file() and file.stat().st_size < _LARGEST_SOURCE:
                return str(obstacle.source) not in file.read_text(errors="replace")
    return False
