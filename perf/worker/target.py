"""What is compiled and what is timed: the model itself, or a `target` inside it reached through an `entry`."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from . import modes
from .dimensions import Lengths, lengths_in
from .faults import Failure, Fault, bad_case, blamed_on, fault
from .internals import specs
from .internals.nesting import drop_own_compile, is_compiled, static_compiles, unwrapped
from .loading import load, parameters
from .subject import Call, Function, Sizes, Subject, Uncompiled

Watcher = Callable[[int, tuple[Any, ...], dict[str, Any]], None]


class Target:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._settings = subject.case["compile"]
        model, entry = unwrapped(subject.model), subject.case["entry"]
        self.entry: Function = _follow(model, entry, "entry") if entry else subject.model
        path = self._settings and self._settings["target"]
        self._attribute: tuple[Any, str] | None = None
        if path and path != entry:
            inner = _follow(model, path, "compile.target")
            parent, _, name = path.rpartition(".")
            owner = functools.reduce(getattr, parent.split("."), model) if parent else model
            self._attribute = (inner, "forward") if isinstance(inner, torch.nn.Module) else (owner, name)
        elif self._settings and entry and not path and entry != "forward" and isinstance(model, torch.nn.Module):
            self._attribute = (model, "forward")
        if self._attribute and self._attribute[1] == "forward":
            drop_own_compile(self._attribute[0])

    @property
    def eager(self) -> Function:
        return Uncompiled(self.entry)

    @property
    def uses_cuda_graphs(self) -> bool:
        case = self._subject.case
        compiles = [{**(self._settings or {}), "backend": case["backend"]}, *self._subject.own_compiles]
        return bool(case["torch_config"].get("inductor.triton.cudagraphs")) or any(map(_asks_for_cuda_graphs, compiles))

    def confirm(self, call: Call) -> None:
        """Checks that the call reaches the target. An `entry` that never calls `forward` is compiled itself."""
        if self._attribute is None or self._observe(call):
            return
        if path := self._settings["target"]:
            raise bad_case("compile.target", f"The timed call never reaches `{path}`. Name something that it calls.")
        self._attribute = None

    def lengths_at(self, sizes: Sizes) -> Lengths:
        """The lengths and integers among the arguments that reach the compiled code."""
        if self._attribute is None:
            return lengths_in(*self._subject.inputs_at(sizes))
        return {slot: length for each in self._observe(self._subject.call_at(sizes)) for slot, length in each.items()}

    def parameter_names(self) -> list[str]:
        inner = unwrapped(self._inner)
        return list(parameters(inner.forward if isinstance(inner, torch.nn.Module) else inner))

    @property
    def is_whole(self) -> bool:
        """Whether all that is timed is compiled."""
        return self._attribute is None

    @property
    def attribute_path(self) -> str:
        """The way from the model to what is compiled, such as `.decoder.forward`, where that is not the whole."""
        path = self._settings["target"]
        return f".{path}" * bool(path) + ".forward" * (
            not path or isinstance(_follow(unwrapped(self._subject.model), path, "compile.target"), torch.nn.Module)
        )

    def own_static_compile(self, mode: str) -> Fault | None:
        """The fault for a model whose own `dynamic=False` applies in backed mode, or None."""
        if mode not in modes.BACKED or not self._keeps_own_compile(mode) or not (found := static_compiles(self._inner)):
            return None
        return fault("specialized", "Its own torch.compile has dynamic=False, so it compiles for every size", found[0])

    @property
    def has_own_spec(self) -> bool:
        """Whether what is compiled declares its own unbacked sizes, with `@dynamic_spec`."""
        return bool(self._settings) and specs.has_own_spec(self._inner)

    @property
    def takes_spec(self) -> bool:
        """Whether `compile` can be given a shape spec. torch refuses one beside `dynamic` or another spec."""
        is_ours = ":" not in self._subject.case["backend"] and not self._keeps_own_compile("unbacked")
        return bool(specs.compile_keyword()) and is_ours and self._settings["dynamic"] is None and not self.has_own_spec

    def require_mode(self, mode: str) -> None:
        """Skips a backed mode of a model whose own spec would make its sizes unbacked all the same."""
        if mode in modes.BACKED and self.has_own_spec:
            message = "The model's own `@dynamic_spec` makes its sizes unbacked, so it has no backed mode"
            raise Failure(fault("skip", message), "skipped")

    def compile(self, mode: str, call: Call, spec: Any = None) -> Function:
        if not self._settings:
            return self.entry
        if ":" in self._subject.case["backend"]:
            return self._convert(call)
        if self._keeps_own_compile(mode):
            return self._inner  # type: ignore[no-any-return]
        drop_own_compile(self._inner)
        options = {name: self._settings[name] for name in ("fullgraph", "dynamic", "mode")}
        if mode == "static":
            options["dynamic"] = False
        if spec is not None:
            options[specs.compile_keyword() or ""] = spec
        # torch refuses `@dynamic_spec` beside `dynamic=False`, but reads it only on the outermost function.
        inner = functools.partial(self._inner) if mode == "static" and self.has_own_spec else self._inner
        backend = self._subject.case["backend"]
        try:
            compiled: Function = torch.compile(
                inner, backend=backend, options=self._settings["options"] or None, **options
            )
        except (RuntimeError, ValueError) as error:
            key = "backend" if type(error).__name__ == "InvalidBackend" else "compile"
            reason = str(error).partition(", known options")[0]
            raise bad_case(key, f"torch.compile refused the case's `{key}`: {reason}") from error
        return compiled

    def through(self, inner: Function, watcher: Watcher | None = None) -> Function:
        """The timed callable, with `inner` in the target's place. `watcher` sees the arguments of each call of it."""
        if watcher:
            inner = self._watched(inner, watcher)
        if self._attribute is None:
            return inner
        owner, name = self._attribute
        entry, table = self.entry, vars(owner)

        def run(*args: Any, **kwargs: Any) -> Any:
            previous = table.get(name)
            table[name] = inner
            try:
                return entry(*args, **kwargs)
            finally:
                if previous is None:
                    del table[name]
                else:
                    table[name] = previous

        return run

    @property
    def _inner(self) -> Any:
        return getattr(*self._attribute) if self._attribute else self.entry

    def _keeps_own_compile(self, mode: str) -> bool:
        is_left_alone = bool(self._settings) and mode != "static" and _has_default_options(self._subject.case)
        return is_left_alone and is_compiled(self._inner)

    def _convert(self, call: Call) -> Function:
        """Applies a backend that is the user's own model-to-model function."""
        convert = load(self._subject.case["backend"], "backend")
        offered = {**self._subject.offered(call.sizes, convert), "inputs": call.inputs}
        named = {name: offered[name] for name in list(parameters(convert))[1:] if name in offered}
        with blamed_on("compile", "backend"), torch.set_grad_enabled(self._subject.training):
            converted: Function = convert(self._inner, **named)
        if not callable(converted):
            raise bad_case("backend", f"`backend` returned a {type(converted).__name__}. Return a model or a function.")
        return converted

    def _watched(self, inner: Function, watcher: Watcher) -> Function:
        calls = itertools.count()

        def run(*args: Any, **kwargs: Any) -> Any:
            watcher(next(calls), args, kwargs)
            return inner(*args, **kwargs)

        # `generate` reads the signature of `forward` to decide what to pass.
        return functools.wraps(self._inner, updated=())(run)

    def _observe(self, call: Call) -> list[Lengths]:
        seen: list[Lengths] = []
        with blamed_on("eager"):
            watched = self.through(self._inner, lambda at, args, kwargs: seen.append(lengths_in(args, kwargs, at)))
            call.check(Uncompiled(watched))
        call.restore()
        return seen


def _has_default_options(case: dict[str, Any]) -> bool:
    """Whether the config leaves every option of `torch.compile` alone, so that the model's own may stand."""
    settings = case["compile"]
    chosen = settings["fullgraph"] or settings["mode"] or settings["options"] or settings["dynamic"] is not None
    return case["backend"] == "inductor" and not chosen


def _asks_for_cuda_graphs(options: dict[str, Any]) -> bool:
    """Whether these arguments of `torch.compile` turn on CUDA graphs."""
    by_name = options.get("mode") in ("reduce-overhead", "max-autotune") or options.get("backend") == "cudagraphs"
    return by_name or bool((options.get("options") or {}).get("triton.cudagraphs"))


def _follow(model: Any, path: str, key: str) -> Any:
    found = model
    for name in path.split("."):
        if not hasattr(found, name):
            raise bad_case(key, f"The model has no `{path}`: {type(found).__name__} lacks `{name}`. Correct `{key}`.")
        found = getattr(found, name)
    if not callable(found):
        raise bad_case(key, f"`{path}` cannot be called. Name a method or a submodule.")
    return found
