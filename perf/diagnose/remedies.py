"""Combines the verified edits of several cases, which may share files and lines, and writes them as patches."""

from collections.abc import Sequence
from pathlib import Path

from drperf.perf.diagnose.patches import patches_of
from drperf.perf.model.diagnosis import Diagnosis, EditedFile, patch_name
from drperf.perf.model.reasons import Reason

# Tells our patches from a user's own. `git apply` and `patch` skip it.
_HEADER = b"Edits that Dr. Perf has verified.\n\n"


def reconciled(diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
    """Withdraw a case's fixes if one of them edits a line at which another case cannot take that edit."""
    return [_unverified(each, other) if (other := _objector(each, diagnoses)) else each for each in diagnoses]


def write_patches(out: Path, diagnoses: Sequence[Diagnosis]) -> None:
    """Replace an earlier run's patches. Of a stack's versions of a file, the last one's edits are written."""
    files: dict[str, EditedFile] = {}
    for remedy in filter(None, (each.remedy for each in reversed(diagnoses))):
        if all(files.get(file, own).text == own.text for file, own in remedy.files.items()):
            for file, own in remedy.files.items():
                files[file] = own.model_copy(update={"insertions": own.insertions | files.get(file, own).insertions})
    for earlier in filter(is_our_patch, list(out.glob("fix*.patch"))):
        earlier.unlink()
    for package, patch in patches_of(files).items():
        with (out / patch_name(package)).open("xb") as file_object:
            file_object.write(_HEADER + patch.encode())


def is_our_patch(file: Path) -> bool:
    return file.is_file() and file.read_bytes().startswith(_HEADER)


def _objector(diagnosis: Diagnosis, diagnoses: Sequence[Diagnosis]) -> str | None:
    """The name of a case that has an obstacle at a line that this one edits, and got another fix for it or none."""
    edits = {(each.place, each.fix.patch) for each in diagnosis.obstacles if each.fix and each.fix.verified}
    places = {place for place, patch in edits if patch}
    for other in (each for each in diagnoses if each.tree == diagnosis.tree and each is not diagnosis):
        shared = (each for each in other.obstacles if each.place in places and each.kind != "backed")
        if any((each.place, each.fix.patch if each.fix else None) not in edits for each in shared):
            return other.name
    return None


def _unverified(diagnosis: Diagnosis, other: str) -> Diagnosis:
    doubt = {"verified": False, "doubt": str(Reason("doubt_shared", case=other))}
    obstacles = tuple(
        each.model_copy(update={"fix": each.fix.model_copy(update=doubt)}) if each.fix and each.fix.verified else each
        for each in diagnosis.obstacles
    )
    return diagnosis.model_copy(update={"obstacles": obstacles, "remedy": None})
