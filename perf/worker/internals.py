"""The only module that touches torch's private APIs. Each is found by feature; a missing reading is None."""

import fcntl
import hashlib
import importlib
import inspect
import itertools
import json
import os
import re
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from .faults import Place, bad_case, innermost, places, places_in_text

_CONFIGS = {
    "dynamo": "torch._dynamo.config",
    "inductor": "torch._inductor.config",
    "functorch": "torch._functorch.config",
    "fx": "torch.fx.experimental._config",
    "compiler": "torch.compiler.config",
}
_EMPTY_KERNEL = '#include <torch/csrc/inductor/cpp_prefix.h>\nextern "C" void kernel(float* unused) {}\n'


def _private(module: str, name: str = "") -> Any:
    try:
        found = importlib.import_module(module)
    except ImportError:
        return None
    return getattr(found, name, None) if name else found


def _around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Route calls of `owner.name` through `wrapper(original, ...)`, if there is such a function."""
    original = getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def configure(key: str, value: Any) -> None:
    """Apply one entry of `torch_config`, such as `inductor.cpp.simdlen`."""
    prefix, *path = key.split(".")
    if prefix not in _CONFIGS or not path:
        raise bad_case("torch_config", f"`{key}` must start with one of: {', '.join(f'{p}.' for p in _CONFIGS)}")
    owner = _private(_CONFIGS[prefix])
    try:
        for part in path[:-1]:
            owner = getattr(owner, part)
        getattr(owner, path[-1])
        setattr(owner, path[-1], value)
    except AttributeError:
        raise bad_case("torch_config", f"torch {torch.__version__} has no setting `{key}`. Check its name.") from None


def import_compiler(backend: str) -> None:
    """Imports are no part of compile time."""
    _private("torch._dynamo.repro.after_dynamo")
    if backend == "inductor":
        _private("torch._inductor.compile_fx")
        _remember_torch_key()


def _remember_torch_key() -> None:
    """Inductor hashes all of torch's sources in every process. A seat's cache serves one tree, so once will do."""
    torch_key = _private("torch._inductor.codecache", "torch_key")
    file = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).with_name("torch-key")
    with suppress(AttributeError, OSError, RuntimeError):
        if file.exists():
            torch_key.set(file.read_bytes())
        else:
            file.write_bytes(torch_key())


def share_toolchain(cache: Path) -> None:
    """Probe the instruction set and precompile Inductor's header once per machine, not once per compile."""
    codecache = _private("torch._inductor.codecache")
    folder = cache / _toolchain_key()
    folder.mkdir(parents=True, exist_ok=True)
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

    _around(_private("torch._inductor.cpu_vec_isa", "VecISA"), "check_build", check_build)
    _around(codecache, "_precompile_header", precompile)
    # What is wrong with the toolchain shows again in the case's own compile, if that needs it.
    with (folder / "lock").open("w") as lock, suppress(Exception):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            codecache.CppPythonBindingsCodeCache.load_pybinding(["float*"], _EMPTY_KERNEL)
            (folder / "ready").touch()


def _toolchain_key() -> str:
    package = Path(torch.__file__).parent
    compiler = shutil.which(os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++"))
    files = [package / "include/torch/csrc/inductor/cpp_prefix.h", *sorted(package.glob("lib/libtorch_cpu.*"))]
    files += [Path(compiler)] if compiler else []
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    return _digest((sys.prefix, sys.version, torch.__version__, torch.backends.cpu.get_cpu_capability(), stamps))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def mark_backed(tensor: torch.Tensor, dim: int) -> None:
    """The weak mark, so that a pinned size is found by the proof and the cell can still be timed."""
    _private("torch._dynamo").maybe_mark_dynamic(tensor, dim)


def mark_unbacked(tensor: torch.Tensor, dim: int, symbol: str, lowest: int, highest: int | None) -> None:
    mark = _private("torch._dynamo.decorators", "mark_unbacked")
    wanted = {"hint_override": tensor.shape[dim], "shape_id": symbol, "min": lowest, "max": highest}
    known = inspect.signature(mark).parameters
    mark(tensor, dim, **{name: value for name, value in wanted.items() if name in known})


def relate_unbacked(lines: dict[str, tuple[str, int, int]]) -> None:
    """Tell torch that `past + 1` is one more than `past`. Each symbol has its size, slope and offset.

    Backed symbols learn this from their example values. Unbacked ones would leave every comparison undecided.
    """

    def relate(original: Any, shape_env: Any, length: Any, symbol: str) -> None:
        original(shape_env, length, symbol)
        known = vars(shape_env).setdefault("_drperf_lengths", {})
        if symbol in known or symbol not in lines:
            return
        size, slope, offset = lines[symbol]
        for other, other_length in known.items():
            other_size, other_slope, other_offset = lines[other]
            if other_size == size:
                torch._check((length - offset) * other_slope == (other_length - other_offset) * slope)
                break
        known[symbol] = length

    if len({size for size, _, _ in lines.values()}) < len(lines):
        _around(_private("torch.fx.experimental.symbolic_shapes", "ShapeEnv"), "_add_shape_id_eq_check", relate)


def mark_integers(patterns: list[str], unbacked: bool) -> None:
    """Integers carry no marks, so they are picked by the names that Dynamo gives them."""
    config, name = _private("torch.compiler.config"), "unbacked_sources" if unbacked else "dynamic_sources"
    if patterns and hasattr(config, name):
        setattr(config, name, ",".join(filter(None, [getattr(config, name), *patterns])))


def source_pattern(path: str, positional: list[str]) -> str:
    """Matches Dynamo's name for `args[1].n` or `kwargs['n']`, whether it traces the function or a wrapper."""
    match = re.match(r"(args|kwargs)\[([^]]+)\](.*)", path)
    assert match
    group, key, rest = match.groups()
    names = [f"L['{group}'][{key}]"]
    if group == "kwargs":
        names.append(f"L[{key}]")
    elif int(key) < len(positional):
        names.append(f"L['{positional[int(key)]}']")
    return "(" + "|".join(re.sub(r"\\ |[,:]", ".", re.escape(name + rest)) for name in names) + ")$"


@dataclass(frozen=True)
class Symbol:
    """What became of one length in one graph: `constant`, `backed` or `unbacked`."""

    kind: str
    text: str
    pinned_at: Place | None = None


@dataclass
class Graph:
    """The inputs of one compiled graph: tensors by their `id`, integers by their source's name."""

    tensors: dict[int, list[Symbol]] = field(default_factory=dict)
    integers: dict[str, Symbol] = field(default_factory=dict)


@dataclass(frozen=True)
class Event:
    """A graph break with its reason, or a data-dependent error with its expression."""

    text: str
    place: Place | None
    sources: tuple[str, ...] = ()  # the integer arguments in the expression


class Recorder:
    """Watches the compiler. It changes no graph and no cache key."""

    def __init__(self, backend: str) -> None:
        self.graphs: list[Graph] = []
        self.sources: list[str] = []
        self.undecidable: list[Event] = []
        self._pins: dict[tuple[int, str], Place | None] = {}
        self._inputs: list[torch.Tensor] = []
        shape_env = _private("torch.fx.experimental.symbolic_shapes", "ShapeEnv")
        _around(_private("torch._dynamo.output_graph", "OutputGraph"), "call_user_compiler", self._on_graph)
        _around(shape_env, "_make_data_dependent_error", self._on_undecidable)
        _around(shape_env, "_update_var_to_range", self._on_narrowing)
        if keep := _private("torch._dynamo.utils", "set_compilation_metrics_limit"):
            keep(10_000)
        if backend == "inductor" and (lowering := _private("torch._inductor.graph", "GraphLowering")):
            lowering.save_output_code = self.sources.append

    def frames(self) -> list[Any]:
        """One record for each time that Dynamo tried to compile a frame."""
        read = _private("torch._dynamo.utils", "get_compilation_metrics")
        return [each for each in read() if getattr(each, "co_name", None)] if read else []

    def guards(self, since: int) -> int | None:
        counts = [getattr(frame, "guard_count", None) for frame in self.frames()[since:]]
        return sum(filter(None, counts)) or None

    def breaks(self) -> list[Event] | None:
        """Each place where tracing stopped. torch's own counter misses branches and frames that it gave up."""
        reasons = _private("torch._dynamo.utils", "graph_break_reasons")
        if reasons is None:
            return None
        events = [Event(str(each.reason), innermost(places(each.user_stack))) for each in reasons]
        for frame in self.frames():
            if frame.fail_type:
                at = [(frame.fail_user_frame_filename or "", frame.fail_user_frame_lineno or 0)]
                text = frame.fail_reason or frame.fail_type
                events.append(Event(text, innermost([*places_in_text(text), *at])))
        return events

    def _on_graph(self, original: Any, output: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = original(output, *args, **kwargs)
        graph = Graph()
        with suppress(AttributeError):  # with nothing read, the proof fails
            fakes = {each.source: each.fake for each in output.tracked_fakes}
            for tensor, context in output.tracing_context.tensor_to_context.items():
                if isinstance(fake := fakes.get(context.tensor_source), torch.Tensor) and not fake.is_nested:
                    self._inputs.append(tensor)  # kept alive, so that its id stays its own
                    graph.tensors[id(tensor)] = [self._symbol(length) for length in fake.shape]
            for source, fake in fakes.items():
                if isinstance(fake, torch.SymInt):
                    graph.integers[_name(source)] = self._symbol(fake)
        self.graphs.append(graph)
        return compiled

    def release_inputs(self) -> None:
        self._inputs.clear()

    def _symbol(self, length: Any) -> Symbol:
        if isinstance(length, int):
            return Symbol("constant", str(length))
        shape_env, expression = length.node.shape_env, length.node.expr
        bounds = shape_env.bound_sympy(expression)
        if bounds.lower == bounds.upper:
            pins = [place for (owner, _), place in self._pins.items() if owner == id(shape_env)]
            own = self._pins.get((id(shape_env), str(length.node._expr)))
            return Symbol("constant", str(bounds.lower), own or next(iter(pins), None))
        is_unbacked = any(shape_env.is_unbacked_symint(each) for each in expression.free_symbols)
        return Symbol("unbacked" if is_unbacked else "backed", str(expression))

    def _on_narrowing(self, original: Any, shape_env: Any, symbol: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(shape_env, symbol, *args, **kwargs)
        bounds = shape_env.var_to_range.get(symbol)
        if bounds is not None and bounds.lower == bounds.upper:
            self._pins.setdefault((id(shape_env), str(symbol)), _line_being_traced())
        return result

    def _on_undecidable(self, original: Any, shape_env: Any, expression: Any, *args: Any, **kwargs: Any) -> Any:
        asker = [each for each in places(traceback.extract_stack()) if "/torch/fx/experimental/" not in each[0]]
        in_torch = [each for each in asker if "/torch/" in each[0] and not each[0].endswith("torch/__init__.py")]
        inputs = [each for each in getattr(shape_env, "tracked_fakes", None) or () if type(each.fake) is torch.SymInt]
        sources = tuple(_name(each.source) for each in inputs if each.fake.node._expr in expression.free_symbols)
        self.undecidable.append(Event(str(expression), _line_being_traced() or innermost(in_torch), sources))
        return original(shape_env, expression, *args, **kwargs)


def _name(source: Any) -> str:
    return str(source.name() if callable(source.name) else source.name)


def _line_being_traced() -> Place | None:
    """Dynamo knows the model's line. After Dynamo, the node that is being worked on does."""
    context = _private("torch._guards", "TracingContext")
    if context and (place := innermost(places(context.extract_stack()))):
        return place
    current = _private("torch.fx.traceback", "get_current_meta")
    return innermost(places_in_text((current and current().get("stack_trace")) or ""))


def allocator_peak(run: Callable[[], object]) -> int | None:
    """The most bytes that torch's CPU allocator had handed out at once during the call."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    try:
        events = [each for each in profile.kineto_results.events() if each.name() == "[memory]"]
        changes = [each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())]
    except AttributeError:
        return None
    return max(itertools.accumulate(changes, initial=0))


@contextmanager
def kernels_labelled() -> Iterator[None]:
    """Make Inductor's C++ kernels visible to the profiler, without compiling them again."""
    cache = sys.modules.get("torch._inductor.codecache")
    modules = getattr(getattr(cache, "PyCodeCache", None), "modules", ())
    kernels = {(module, name): each for module in modules for name, each in vars(module).items() if name[:4] == "cpp_"}
    label = getattr(torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function)

    def labelled(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any) -> Any:
            with label(name):
                return kernel(*args)

        return run

    for (module, name), kernel in kernels.items():
        setattr(module, name, labelled(name, kernel))
    try:
        yield
    finally:
        for (module, name), kernel in kernels.items():
            setattr(module, name, kernel)
