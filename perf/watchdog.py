"""Kills a process group when this process ends, however that happens."""

import subprocess

# Its input ends when this process does, and it needs nothing of a child that may be stuck.
_SCRIPT = 'read -r _; kill -s KILL -- "-$0"'


def watch_over(group: int) -> subprocess.Popen[bytes]:
    """Closing the watchdog's input kills the group. Killing the watchdog lets the group be."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, str(group)],
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
