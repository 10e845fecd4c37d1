"""What a build depends on, apart from its tree and its Python."""

import os
import re
import shutil
from pathlib import Path

from drperf.perf.environments.steps import step_variables

BUILD_VARIABLES = re.compile(
    r"CC|CXX|(C|CXX|CPP|LD|NVCC_?)FLAGS|CPATH|(LD_)?LIBRARY_PATH|DEBUG|REL_WITH_DEB_INFO|BLAS|CUDA_(HOME|PATH)|CUDACXX"
    r"|TORCH_CUDA_ARCH_LIST|ROCM_(HOME|PATH)|PYTORCH_ROCM_ARCH|(USE|CMAKE|PYTORCH_BUILD)_\w+"
    # Jenkins names each of its runs with the others.
    r"|BUILD_(?!ID$|NUMBER$|TAG$|URL$|DISPLAY_NAME$)\w+|PIP_(INDEX_URL|EXTRA_INDEX_URL|FIND_LINKS|NO_INDEX|CONSTRAINT)"
)


def toolchain() -> dict[str, str]:
    """The variables that steer a build, and the compilers' files."""
    found = {name: value for name, value in step_variables().items() if BUILD_VARIABLES.fullmatch(name)}
    for name in ("cc", "c++", "nvcc", *os.environ.get("CC", "").split(), *os.environ.get("CXX", "").split()):
        if program := shutil.which(name):
            file = Path(program).resolve()
            found[f"program {name}"] = f"{file} {file.stat().st_size} {file.stat().st_mtime_ns}"
    return found
