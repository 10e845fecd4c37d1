"""Reads a shard's artifact. It is untrusted, so it is never unpacked to disk and every size is capped."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from drperf.bot.runners.interface import RunnerError
from drperf.bot.runners.results import MAX_DIAGNOSES, MAX_FILE_BYTES, check_round, parse_diagnosis, parse_result
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending, Job

MAX_PACKED_BYTES = 32 * 2**20
MAX_UNPACKED_BYTES = 128 * 2**20
MAX_FILES = 20_000
_ZIP_ENTRY_SIGNATURE = b"PK\x01\x02"
_ENDING = "ending.json"
_ROUND = re.compile(r"round-[0-9]{1,9}\.json")
_DIAGNOSIS = re.compile(r"diagnosis-[0-9]{1,9}\.json")


class ShardOutput(NamedTuple):
    """`ending` is None if the job died."""

    rounds: Sequence[Round] = ()
    ending: Ending | None = None
    diagnoses: Sequence[Diagnosis] = ()


def require_small(size: int) -> None:
    if size > MAX_PACKED_BYTES:
        raise RunnerError(f"its artifact is larger than {MAX_PACKED_BYTES >> 20} MB")


def read_artifact(content: bytes, job: Job) -> ShardOutput:
    """Return what an artifact holds. One bad round or ending rejects the whole artifact."""
    require_small(len(content))
    # Counted before zipfile lists them, which for a million takes seconds and more memory than the server has.
    if content.count(_ZIP_ENTRY_SIGNATURE) > MAX_FILES:
        raise RunnerError(f"its artifact holds more than {MAX_FILES:,} files")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = archive.infolist()
            # zipfile stops at the size that an entry states, so a false one gains nothing.
            if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
                raise RunnerError(f"its artifact unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
            names = sorted({entry.filename for entry in entries})
            rounds = [parse_result(_read(archive, name), Round, name) for name in names if _ROUND.fullmatch(name)]
            ending = parse_result(_read(archive, _ENDING), Ending, _ENDING) if _ENDING in names else None
            explaining = list(filter(_DIAGNOSIS.fullmatch, names))[:MAX_DIAGNOSES]
            diagnoses = [parse_diagnosis(_read(archive, name), job) for name in explaining]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise RunnerError("its artifact is not a sound zip file") from None
    for taken in rounds:
        check_round(taken, job)
    return ShardOutput(rounds, ending, list(filter(None, diagnoses)))


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    # zipfile decompresses bzip2 and LZMA with no bound on the output.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(name) as file:
        return file.read(MAX_FILE_BYTES + 1)
