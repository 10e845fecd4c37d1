"""Whether tests can isolate jobs here. Where they cannot, the local runner is tested with isolation off."""

import functools
import shutil
import subprocess

import pytest


@functools.cache
def can_isolate():
    """Asks bubblewrap itself, so that a fault in our own sandbox fails the tests and does not skip them."""
    command = ["bwrap", "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and subprocess.run(command, capture_output=True).returncode == 0


needs_bubblewrap = pytest.mark.skipif(not can_isolate(), reason="bubblewrap is not installed, or cannot run here")
