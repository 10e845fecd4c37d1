"""Adds to samples what a worker cannot know alone: what the machine lacks, and how the other trees differ."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from drperf.perf.environments.site import Site
from drperf.perf.judge.source import code_of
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
# A case may raise a custom error for a missing file. These errors also say "missing", but are about code.
_OF_CODE = re.compile(r"(?:Type|Attribute|Name|Key|Index|Syntax|Import)Error\b|.*(?:state_dict|(?i:missing keys?\b))")
_ABSENT = re.compile(
    r"not (?:be )?found|(?:not|n't) (?:exist|find|locate)|missing|\bno (?:such )?\w+ (?:at|in|found)\b", re.I
)
_OF_A_FILE = re.compile(
    r"\b(?:file|folder|director|path|checkpoint|weights|data ?set|data\b|vocab)|\w/\w"
    r"|\w\.(?:pth?|bin|ckpt|safetensors|onnx|gguf|np[yz]|pkl|h5|jsonl?|ya?ml|txt|csv|parquet|model)\b",
    re.I,
)
_ASSERTS_A_FILE = re.compile(r"assert (?!not\b).*\b(?:exists|is_?file|is_?dir)\(")
_LARGEST_SOURCE = 2**22


def annotated(samples: Sequence[Sample], sites: Mapping[str, object]) -> tuple[Sample, ...]:
    """The samples with `Fault.lacks` and `lines_absent` filled in. `sites` maps a tree to its Site or its error."""
    usable = {tree: site for tree, site in sites.items() if isinstance(site, Site)}
    obstacles = [
        (fault, _occurrences(fault, usable[sample.tree]) or 1)
        for sample in samples
        if (fault := sample.obstacle) and fault.file and fault.source and sample.tree in usable
    ]
    untracked = [path for site in usable.values() for path in site.untracked]
    found = []
    for sample in samples:
        update: dict[str, object] = {}
        site = usable.get(sample.tree)
        if sample.fault and sample.fault.cause not in ("missing", "skip") and (lack := lack_of(sample.fault)):
            named = _missing_path(untracked, sample.fault, site) if site and lack != "device" else None
            update["fault"] = sample.fault.model_copy(update={"lacks": lack, "untracked": named})
        if obstacles and site:
            fewer = (each for each, count in obstacles if (own := _occurrences(each, site)) is not None and own < count)
            update["lines_absent"] = tuple(sorted({str(each.source) for each in fewer}))
        found.append(sample.model_copy(update=update) if update else sample)
    return tuple(found)


def lack_of(fault: Fault) -> Lack | None:
    """The kind of thing that the machine lacks, if that explains the fault."""
    text = f"{fault.message}\n{(fault.log or '')[-8000:]}"
    known = next((kind for kind, pattern in _LACKS.items() if re.search(pattern, text, re.M)), None)
    return known or (_lack_in_custom_message(fault) if fault.cause == "load" else None)


def _lack_in_custom_message(fault: Fault) -> Lack | None:
    message = fault.message
    if _OF_CODE.match(message):
        return None
    if re.search(r"not installed|\b(?:pip|conda|please) install", message, re.I):
        return "package"
    is_asserted = message.startswith("AssertionError") and _ASSERTS_A_FILE.match(fault.source or "")
    is_mentioned = "download" in message.lower() or (_ABSENT.search(message) and _OF_A_FILE.search(message))
    return "file" if is_asserted or is_mentioned else None


def _missing_path(paths: Sequence[str], fault: Fault, site: Site) -> str | None:
    """The first path that the site lacks and the fault mentions, as a file, a module or a parent folder."""
    words = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", f"{fault.message} {fault.source or ''}"))
    modules = {part for word in words for part in word.split(".")} if "No module named" in fault.message else set()
    for path in map(Path, paths):
        for each in (path, *path.parents[:-1]):
            is_named = (each == path and each.name in words) or each.name.partition(".")[0] in modules
            if (is_named or f"'{each}'" in fault.message) and not os.path.lexists(site.folder / each):
                return str(each)
    return None


def _occurrences(obstacle: Fault, site: Site) -> int | None:
    """How often the obstacle's line occurs in this tree's file. None for a file outside the tree."""
    for folder in (site.folder, *site.import_path):
        if site.private and folder.is_symlink():  # an isolated tree could point its src/ at any folder
            continue
        with suppress(OSError, ValueError):
            file = Path(folder, str(obstacle.file)).resolve()
            if file.is_relative_to(folder.resolve()) and file.is_file() and file.stat().st_size < _LARGEST_SOURCE:
                line = code_of(str(obstacle.source))
                return code_of(file.read_text(errors="replace")).count(line) if line else None
    return None
