"""Reads what torch's compile caches did, and moves them to another folder."""

import os
import re
from pathlib import Path
from typing import Any

from .access import around, compiler_settings, private

_CACHES = {
    "AOTAutograd": ("aot_autograd", "autograd_cache", "torch._functorch._aot_autograd.autograd_cache"),
    "Inductor": ("inductor", "fxgraph_cache", "torch._inductor.codecache"),
}
_BYPASSES = {"AOTAutograd": "BypassAOTAutogradCache", "Inductor": "BypassFxGraphCache"}
_SWITCHES = {
    "compiler.force_disable_caches": True,
    "inductor.fx_graph_cache": False,
    "functorch.enable_autograd_cache": False,
}
_LONGEST_REASON = 300


class CacheWatch:
    """Notes torch's reason for each bypass of its two graph caches. It must precede the first compile."""

    def __init__(self) -> None:
        self._reasons: dict[str, str] = {}
        for cache, (_, _, module) in _CACHES.items():
            self._listen(cache, private(module, _BYPASSES[cache]))

    def read(self) -> dict[str, Any] | None:
        """Returns the hits, misses and bypasses so far, or None if this torch does not count them."""
        if (counters := private("torch._dynamo.utils", "counters")) is None:
            return None

        def count(cache: str, event: str) -> int:
            group, prefix, _ = _CACHES[cache]
            return int(counters[group][f"{prefix}_{event}"])

        settings = compiler_settings()
        bypassed = [f"{name} is {value}" for name, value in _SWITCHES.items() if settings.get(name) is value]
        bypassed += [f"{cache}: {self._reasons.get(cache, 'no reason')}" for cache in _CACHES if count(cache, "bypass")]
        missed = [cache for cache in _CACHES if count(cache, "miss")]
        return {"bypassed": bypassed, "missed": missed}

    def _listen(self, cache: str, error: Any) -> None:
        def note(original: Any, raised: BaseException, *args: Any) -> None:
            original(raised, *args)
            if type(raised) is error:
                reason = re.sub(r" at 0x[0-9a-f]+", "", str(raised).strip().partition("\n")[0])
                self._reasons.setdefault(cache, reason.rstrip(". ")[:_LONGEST_REASON])

        if error:
            around(error, "__init__", note)


def move_caches(name: str) -> None:
    """Sends later compiles to caches of their own, so that they find nothing that this process has compiled."""
    for variable in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        if variable in os.environ:
            os.environ[variable] = str(Path(os.environ[variable]) / name)
    if clear := private("torch._inductor.utils", "clear_caches"):
        clear()
