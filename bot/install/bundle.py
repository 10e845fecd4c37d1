"""Packs the running drperf into a wheel, for a repository whose workflows could not install it from anywhere else."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterator
from importlib import metadata, resources
from importlib.resources.abc import Traversable

from drperf.bot.install.files import BUNDLES

_WHEEL = b"Wheel-Version: 1.0\nGenerator: drperf\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def bundle() -> tuple[str, bytes]:
    """Return the wheel's path in the repository, and its content. The same drperf always gives the same bytes."""
    installed = metadata.distribution("drperf")
    info = f"drperf-{installed.version}.dist-info"
    contents = dict(_files(resources.files("drperf"), "drperf"))
    contents |= {
        f"{info}/{name}": (installed.read_text(name) or "").encode() for name in ("METADATA", "entry_points.txt")
    }
    contents[f"{info}/WHEEL"] = _WHEEL
    record = [f"{name},sha256={_checksum(content)},{len(content)}\n" for name, content in contents.items()]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in contents.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return BUNDLES.replace("*", f"{installed.version}-py3-none-any"), packed.getvalue()


def _files(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name == "__pycache__" or each.name.startswith("."):
            continue
        if each.is_dir():
            yield from _files(each, f"{prefix}/{each.name}")
        else:
            yield f"{prefix}/{each.name}", each.read_bytes()


def _checksum(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
