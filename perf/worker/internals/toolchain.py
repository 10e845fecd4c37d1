"""Gets the compiler ready before any clock starts."""

import fcntl
import functools
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch

from .. import entries
from .access import around, private

_EMPTY_KERNEL = '#include <torch/csrc/inductor/cpp_prefix.h>\nextern "C" void kernel(float* unused) {}\n'
# These include what torch would otherwise import during its first compile.
_DYNAMO = (
    "sympy.tensor.tensor",
    "torch._dynamo.backends.cudagraphs",
    "torch._dynamo.backends.distributed",
    "torch._dynamo.repro.after_dynamo",
    "torch._inductor.compiler_bisector",
    "torch._subclasses.schema_check_mode",
    "torch.export._trace",
    "torch.fx.experimental.validator",
)
_INDUCTOR = (
    "torch._inductor.compile_fx",
    "torch._inductor.codegen.cpp_wrapper_cpu_array_ref",
    "torch._inductor.codegen.cpp_wrapper_gpu",
    "torch._inductor.codegen.cuda_combined_scheduling",
    "torch._inductor.codegen.wrapper_fxir",
    "torch.utils.cpp_extension",
)
_held = ExitStack()  # until the process ends


@functools.cache
def load_compiler(compiler: str, device: str, toolchains: str) -> None:
    """Imports the compiler: `none`, `dynamo` or `inductor`. It starts no thread, so a fork server may call it."""
    for module in {"none": (), "dynamo": _DYNAMO, "inductor": (*_DYNAMO, *_INDUCTOR)}[compiler]:
        private(module)
    if compiler != "none":
        with suppress(TypeError):
            private("torch._dynamo.trace_rules", "get_torch_obj_rule_map")()  # cached, and slow to build
    if compiler == "inductor":
        with suppress(TypeError, OSError):
            private("torch._inductor.codecache", "torch_key")()  # hashes all of torch's sources, once
        if device == "cpu":
            _share_toolchain(Path(toolchains))


def follow_environment() -> None:
    """Updates Inductor's compile threads after a fork, since it read the variable in the fork server."""
    if config := sys.modules.get("torch._inductor.config"):
        config.compile_threads = int(os.environ["TORCHINDUCTOR_COMPILE_THREADS"])  # type: ignore[attr-defined]


def _share_toolchain(cache: Path) -> None:
    """Probes the instruction set and precompiles Inductor's header once per machine, not once per compile."""
    codecache = private("torch._inductor.codecache")
    folder = cache / f"toolchain-{_toolchain_key()}"
    _held.enter_context(entries.hold(folder))
    folder.mkdir(exist_ok=True)
    if hasattr(codecache, "_HEADER_DIR"):
        codecache._HEADER_DIR, codecache._HEADER_LOCK_DIR = str(folder / "headers"), str(folder / "locks")

    def remembered(question: object, work: Callable[[], Any], holds: Callable[[Any], bool]) -> Any:
        file = folder / f"{_digest(question)}.json"
        with suppress(OSError, ValueError):
            if holds(answer := json.loads(file.read_text())):
                return answer
        answer = work()
        file.write_text(json.dumps(answer))
        return answer

    def check_build(original: Any, isa: Any, code: str) -> Any:
        # A failure is believed only once a kernel has been built, since the compiler may have been at fault.
        question = (str(isa), isa.build_arch_flags(), code)
        return remembered(question, lambda: original(isa, code), lambda works: works or (folder / "ready").exists())

    def precompile(original: Any, header: str, command: str, **options: Any) -> Any:
        def is_there(path: str) -> bool:
            return any(Path(path + suffix).exists() for suffix in (".gch", ".pch"))

        return remembered((header, command), lambda: original(header, command, **options), is_there)

    around(private("torch._inductor.cpu_vec_isa", "VecISA"), "check_build", check_build)
    around(codecache, "_precompile_header", precompile)
    # What is wrong with the toolchain shows again in the case's own compile, if that needs it.
    with (folder / "lock").open("w") as lock, suppress(Exception):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            codecache.CppPythonBindingsCodeCache.load_pybinding(["float*"], _EMPTY_KERNEL)
            (folder / "ready").touch()
        private("torch._inductor.cpu_vec_isa").pick_vec_isa()
        entries.mark_ready(folder)


def _toolchain_key() -> str:
    package = Path(os.environ.get("DRPERF_BUILT_TORCH") or Path(torch.__file__).parent)
    compiler = shutil.which(os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++"))
    files = [package / "include/torch/csrc/inductor/cpp_prefix.h", *sorted(package.glob("lib/libtorch_cpu.*"))]
    files += [Path(compiler)] if compiler else []
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    return _digest((sys.prefix, sys.version, torch.__version__, torch.backends.cpu.get_cpu_capability(), stamps))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
