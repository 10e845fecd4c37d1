"""Checks that the machine has what the demo needs."""

import importlib.util
import os
import shutil
import sys


def missing_prerequisites() -> list[str]:
    """Return a sentence for each missing prerequisite, with how to install it."""
    problems = []
    if not shutil.which("git"):
        problems.append("git is not on the PATH. Install it (Debian, Ubuntu: apt install git).")
    named = os.environ.get("CXX")
    if named and not shutil.which(named):
        problems.append(f"CXX names {named}, which cannot be run. Point it at a C++ compiler, or unset it.")
    if not named and not shutil.which(compiler := "clang++" if sys.platform == "darwin" else "g++"):
        problems.append(
            f"{compiler} is not on the PATH, and torch.compile needs a C++ compiler. "
            "Install it (Debian, Ubuntu: apt install g++; macOS: xcode-select --install), or set CXX."
        )
    if not importlib.util.find_spec("torch"):
        problems.append(f"torch is not installed. Install it: {sys.executable} -m pip install torch")
    return problems
