"""Gives a process copy-on-write views of folders, with overlayfs in a mount namespace of its own. Linux only.

`mounts.py SOCKET PLANS COMMAND...` mounts what the plans list and execs the command, or writes the error to the socket.
Writes to a view stay in memory, and are discarded when the namespace's last process exits.
"""

import ctypes
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000


def write_plan(folder: Path, views: Mapping[Path, Path]) -> Path:
    """Saves a plan in a folder of its own. `views` maps each mount point to the folder that it shows."""
    plan = folder / "mounts.json"
    (folder / "changes").mkdir()
    plan.write_text(json.dumps({str(point): str(source) for point, source in views.items()}))
    return plan


def _enter_namespace() -> None:
    try:
        _call("unshare", _NEW_MOUNTS)
    except PermissionError:
        _enter_user_namespace()
    _mount("none", Path("/"), flags=_RECURSIVE_SLAVE)  # or the rest of the machine would see the views


def _enter_user_namespace() -> None:
    """Unshares with an identity ID map. A child writes it, since root can map all IDs only from outside."""
    maps = {"setgroups": "deny"}
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
        every = "".join(f"{first} {first} {count}\n" for first, _, count in ranges)
        maps[name] = f"{own} {own} 1" if os.geteuid() else every
    process = Path(f"/proc/{os.getpid()}")
    waiting, done = os.pipe()
    if (mapper := os.fork()) == 0:
        try:
            os.close(done)
            if os.read(waiting, 1):
                for name, text in maps.items():
                    (process / name).write_text(text)
            os._exit(0)
        finally:
            os._exit(1)
    try:
        _call("unshare", _NEW_MOUNTS | _NEW_USERS)
        os.write(done, b"!")
    finally:
        os.close(done)
        failed = os.waitpid(mapper, 0)[1]
    if failed:
        raise PermissionError("the user namespace's IDs cannot be mapped")


def _mount_plan(plan: Path) -> None:
    changes = plan.with_name("changes")
    _mount("tmpfs", changes, "size=25%,mode=700")
    for number, (point, source) in enumerate(json.loads(plan.read_text()).items()):
        upper, work = changes / f"upper{number}", changes / f"work{number}"
        for folder in (upper, work, Path(point)):
            folder.mkdir(parents=True, exist_ok=True)
        # By descriptor, since commas and colons in a path would be read as separators.
        opened = [os.open(folder, os.O_RDONLY | os.O_DIRECTORY) for folder in (source, upper, work)]
        layers = "lowerdir={},upperdir={},workdir={}".format(*(f"/proc/self/fd/{each}" for each in opened))
        try:
            _mount("overlay", Path(point), f"{layers},userxattr")
        except OSError:  # before Linux 5.11
            _mount("overlay", Path(point), layers)
        for each in opened:
            os.close(each)


def _mount(kind: str, point: Path, options: str = "", flags: int = 0) -> None:
    _call("mount", kind.encode(), bytes(point), kind.encode(), ctypes.c_ulong(flags), options.encode())


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _main(socket: str, plans: str, *command: str) -> None:
    try:
        _enter_namespace()
        for plan in json.loads(plans):
            _mount_plan(Path(plan))
    except OSError as error:
        os.write(int(socket), f"the ignored files cannot be mounted: {error}\n".encode(errors="replace"))
    else:
        os.execv(command[0], command)


if __name__ == "__main__":
    _main(*sys.argv[1:])
