"""Writes a script that reproduces a cell with plain torch."""

import sys
from collections.abc import Sequence
from typing import Any

import torch

from . import modes, optimizer, tree
from .dimensions import Mark
from .internals import specs
from .internals.access import CONFIGS
from .loading import file_of, load, parameters
from .subject import Sizes, Subject
from .target import Target

_SCRIPT = '''\
"""Compiles a case with plain torch, and compares it with eager. Run it from the repository's root."""

import copy, functools, importlib, itertools, os, random, runpy, sys, time

os.environ.update({env!r})
sys.path[:0] = {path!r}

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

CASE, MODE, DEVICE, DTYPE, TRAINING = {name!r}, {mode!r}, {device!r}, {dtype}, {training!r}
ARGS = {args!r}
SIZES = {sizes!r}  # it is compiled at the first
{settings}
if "TORCH_LOGS" not in os.environ:
    torch._logging.set_logs(graph_breaks=True, recompiles=True)
{functions}


def made(function, takes, sizes, **more):
    random.seed(0)
    torch.manual_seed(0)
    offered = {{"device": DEVICE, "dtype": DTYPE or torch.get_default_dtype(), **copy.deepcopy(ARGS), **sizes, **more}}
    return function(**{{name: offered[name] for name in takes if name in offered}})


def build():
    model = made(make_model, {model_takes!r}, {asked!r})
    return model.to(device=DEVICE, dtype=DTYPE).train(TRAINING) if isinstance(model, torch.nn.Module) else model


def call(model, function, sizes, step=None):
    inputs = made(make_inputs, {inputs_takes!r}, sizes)
    inputs = tree_map_only(torch.Tensor, lambda t: t.to(DEVICE, DTYPE if t.is_floating_point() else None), inputs)
    inputs = (inputs,) if torch.is_tensor(inputs) else inputs
    args, kwargs = ((), inputs) if isinstance(inputs, dict) else (inputs, {{}})
{reset}    torch.manual_seed(0)
    with torch.set_grad_enabled(TRAINING), torch.autocast(DEVICE, {autocast}, enabled={has_autocast!r}):
        outputs = [each for each in tree_leaves(function(*args, **kwargs)) if torch.is_tensor(each)]
    if TRAINING:
        sum(each.square().mean() for each in outputs if each.requires_grad).backward()
    if step:
        step()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return outputs


def marking(function, calls=itertools.count()):
    @functools.wraps(function, updated=())
    def marked(*args, **kwargs):
        number = next(calls)
{marks}        return function(*args, **kwargs)

    return marked


reference, model = build(), build()
{compile}
for number, sizes in enumerate(SIZES):
    try:
        with torch.compiler.set_stance("force_eager"):
            expected = call(reference, reference{entry}, sizes)
    except Exception as error:
        print(sizes, "eager refuses it:", repr(error))
        continue
    with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
        actual = call(model, compiled, sizes)
    torch.testing.assert_close(actual, expected, rtol={tolerance!r}, atol={tolerance!r}, equal_nan=True)
    print(sizes, "matches eager")
{optimizer}started = time.perf_counter()
for _ in range(10):
    call(model, compiled, SIZES[0]{step})
print(f"{{100 * (time.perf_counter() - started):.3f}} ms a call, with the making of its inputs")
'''
_OPTIMIZER = """\
nodes, seen = [each.grad_fn for each in call(model, compiled, SIZES[0])], {{}}
while nodes:  # the parameters are the leaves of the backward graph
    if (node := nodes.pop()) is not None and node not in seen:
        seen[node] = getattr(node, "variable", None)
        nodes += [each for each, _ in node.next_functions]
optimizer = torch.optim.{name}(list({{id(each): each for each in seen.values() if each is not None}}.values()))
update = {update}


def step():
    update()
    optimizer.zero_grad()


call(model, compiled, SIZES[0], step)
"""


def script(
    subject: Subject,
    target: Target,
    mode: str,
    marks: Sequence[Mark],
    sizes: Sequence[Sizes],
    fullgraph: bool,
    spec: str | None,
) -> str:
    """The script's text. It compiles at the first of `sizes`, and then runs the others with recompiling forbidden.

    `spec` is the source of a shape spec, which takes the place of the marks.
    """
    case = subject.case
    takes = {key: list(parameters(load(case[key], key))) for key in ("model", "inputs", "reset") if case[key]}
    path = [str(each.relative_to(tree.root)) for each in tree.import_path if each.is_relative_to(tree.root)]
    path += [str(file_of(case[key]).parent.relative_to(tree.root)) for key in takes if _is_in_tree(case[key])]
    reset = (
        f"    made(reset, {takes['reset']!r}, sizes, {takes['reset'][0]}=model, inputs=inputs)\n"
        if takes.get("reset")
        else ""
    )
    is_coarse = case["autocast"] or case["dtype"] in ("float16", "bfloat16")
    return _SCRIPT.format(
        name=case["name"],
        mode=mode,
        device=subject.device,
        dtype=subject.dtype,
        training=subject.training,
        env={"OMP_NUM_THREADS": str(torch.get_num_threads()), **case["env"]},
        path=list(dict.fromkeys(path)),
        sizes=list(sizes),
        asked=case["sizes"],
        args=case["args"],
        settings="\n".join(_settings(case)),
        functions="\n".join(_function(case[key], key) for key in takes),
        model_takes=takes["model"],
        inputs_takes=takes["inputs"],
        reset=reset,
        autocast=f"torch.{case['autocast']}" if case["autocast"] else None,
        has_autocast=bool(case["autocast"]),
        marks="".join(_marking(mark, mode) for mark in marks if mark.slot.dim is not None and not spec),
        compile=(f"{spec}\n" if spec else "") + _compiling(case, target, mode, fullgraph, bool(spec)),
        optimizer=_optimizer(case, mode) if subject.optimizer else "",
        step=", step" if subject.optimizer else "",
        entry=f".{case['entry']}" if case["entry"] else "",
        tolerance=case["accuracy"]["rtol"] or (5e-2 if is_coarse else 1e-3),
    )


def _optimizer(case: dict[str, Any], mode: str) -> str:
    compiled = f"torch.compile(optimizer.step, backend={optimizer.backend_for(case)!r}, dynamic=False)"
    update = "optimizer.step" if mode == "eager" else compiled
    return _OPTIMIZER.format(name=optimizer.CLASSES[case["optimizer"]], update=update)


def _settings(case: dict[str, Any]) -> list[str]:
    integers = {
        f"compiler.{name}": getattr(torch.compiler.config, name, "") for name in ("unbacked_sources", "dynamic_sources")
    }
    given = {
        "inductor.fallback_random": True,
        **{name: each for name, each in integers.items() if each},
        **case["torch_config"],
    }
    lines = []
    for key, value in given.items():
        prefix, _, name = key.partition(".")
        lines.append(f"importlib.import_module({CONFIGS[prefix]!r}).{name} = {value!r}")
    precision = case["matmul_precision"]
    return lines + ([f"torch.set_float32_matmul_precision({precision!r})"] if precision else [])


def _function(reference: str, key: str) -> str:
    """The statement that gets one of the case's functions. A built-in suite's source is included."""
    where, _, name = reference.rpartition(":")
    variable, module = "reset" if key == "reset" else f"make_{key}", load(reference, key).__module__
    if where.startswith("@"):
        return f"exec({file_of(reference).read_text('utf-8')!r}, suite := {{}})\n{variable} = suite[{name!r}]"
    if getattr(sys.modules.get(module), "__file__", None) == str(file_of(reference)) and not module.startswith(
        "_drperf"
    ):
        return f"{variable} = importlib.import_module({module!r}).{name}"
    first, dot, rest = name.partition(".")
    return f"{variable} = runpy.run_path({where!r})[{first!r}]{dot}{rest}"


def _is_in_tree(reference: str) -> bool:
    return not reference.startswith("@") and file_of(reference).is_relative_to(tree.root)


def _marking(mark: Mark, mode: str) -> str:
    tensor, dim = mark.slot.path, mark.slot.dim
    if mode in modes.BACKED:
        statement = f"torch._dynamo.maybe_mark_dynamic({tensor}, {dim})"
    else:
        takes_bounds = "min" in parameters(torch._dynamo.decorators.mark_unbacked)
        bounds = f", min={mark.min}, max={mark.max}" if takes_bounds else ""
        options = f"hint_override={tensor}.shape[{dim}], shape_id={mark.symbol!r}{bounds}"
        statement = f"torch._dynamo.decorators.mark_unbacked({tensor}, {dim}, {options})"
    return f"        if number == {mark.slot.call}:\n            {statement}\n"


def _compiling(case: dict[str, Any], target: Target, mode: str, fullgraph: bool, has_spec: bool) -> str:
    entry, settings = "model" + (f".{case['entry']}" if case["entry"] else ""), case["compile"]
    if mode == "eager" or not settings:
        return f"compiled = {entry}"
    options = {
        name: settings[name] for name in ("fullgraph", "dynamic", "mode", "options") if settings[name] not in (None, {})
    }
    options |= {"backend": case["backend"], "fullgraph": fullgraph or settings["fullgraph"]}
    options |= {"dynamic": False} if mode == "static" else {}
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    arguments += f", {specs.compile_keyword()}=SPEC" if has_spec else ""
    inner = entry if target.is_whole else "model" + target.attribute_path
    outermost = f"functools.partial({inner})" if mode == "static" and target.has_own_spec else inner
    made = f"marking(torch.compile({outermost}, {arguments}))"
    if ":" in case["backend"]:
        made = f"marking(make_backend({inner}))"
        return f"{_function(case['backend'], 'backend')}\n" + _assigned(target, entry, inner, made)
    return _assigned(target, entry, inner, made)


def _assigned(target: Target, entry: str, inner: str, made: str) -> str:
    return f"compiled = {made}" if target.is_whole else f"{inner} = {made}\ncompiled = {entry}"
