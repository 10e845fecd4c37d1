"""The options that `run` and `compare` share."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click
from pydantic import ValidationError

from drperf.bot.cli.flags import FILE
from drperf.bot.cli.outputs import OUTPUTS, check_writable, make_folder
from drperf.bot.model.config import Config
from drperf.perf.config import Selection, parse_config
from drperf.perf.config.document import MAX_BYTES, read_document
from drperf.perf.config.parse import explain
from drperf.perf.config.scalars import AmbiguousValue, expected_of, expected_under
from drperf.perf.config.schema import TORCH_CONFIGS, CaseSettings
from drperf.perf.config.select import merged
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.model.case import Autocast, Device, Dtype, Mode
from drperf.perf.spelling import nearest
from drperf.perf.units import parse_duration

_OPTIONS = [
    click.option("--config", type=FILE, help="In place of .github/drperf.yml."),
    click.option("--suite", multiple=True, metavar="NAME", help="A built-in suite, in place of the config's cases."),
    click.option("--only", multiple=True, metavar="NAME", help="Only this case. May be repeated."),
    click.option("-k", "pattern", metavar="REGEX", help="Only cases whose name matches."),
    click.option("--modes", metavar="A,B", help="Of backed, unbacked, auto, size_oblivious, static and eager."),
    click.option("--backend", metavar="NAME", help="Of torch.compile, aot_inductor, onnxruntime or FILE.py:FUNCTION."),
    click.option("--device", type=click.Choice(get_args(Device)), help="[default: cuda where there is a GPU]"),
    click.option("--dtype", type=click.Choice(get_args(Dtype)), help="Cast the model and inputs. [default: no cast]"),
    click.option("--autocast", type=click.Choice(get_args(Autocast)), help="Run under torch.autocast."),
    click.option("--training/--inference", default=None, help="Time forward and backward, or only forward."),
    click.option("--size", multiple=True, metavar="NAME=N", help="Set a size. May be repeated."),
    click.option("--batch-size", type=click.IntRange(min=0), metavar="N", help="Short for --size batch=N."),
    click.option(
        "-c",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Set dynamo.X, inductor.X (or just X), or a config key such as thresholds.latency.",
    ),
    click.option("--python", metavar="PATH", help="The interpreter whose torch is measured."),
    click.option("--budget", metavar="DURATION", help="Stop after this long, such as 10m, even in mid-round."),
    click.option("--fail-fast", is_flag=True, help="Stop at the first finding that blocks."),
    click.option("--dry-run", is_flag=True, help="Say what would be timed, why and for about how long. Run nothing."),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Also write patches, and each cell's script, generated code, trace, profile and logs, to this folder.",
    ),
    *(click.option(flag, type=FILE, help=f"Also write {what} to this file.") for flag, (what, _) in OUTPUTS.items()),
]


@dataclass(frozen=True)
class Options:
    config: Path | None
    selection: Selection
    device: Device | None
    python: str | None
    budget: float | None
    files: Mapping[str, Path]
    out: Path | None
    fail_fast: bool
    dry_run: bool


def measuring_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options, and pass them to the command as `options`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        _require_text(given[name] for name in ("suite", "only", "pattern", "backend", "size", "settings"))
        sizes = dict(map(_size, given.pop("size")))
        if (batch := given.pop("batch_size")) is not None:
            sizes["batch"] = batch
        training = given.pop("training")
        selection = Selection(
            suites=_names(given.pop("suite")),
            only=_names(given.pop("only")),
            pattern=given.pop("pattern"),
            modes=_modes(given.pop("modes")),
            backend=_settings({"backend": backend}, "--backend").backend if (backend := given.pop("backend")) else None,
            autocast=given.pop("autocast"),
            dtype=given.pop("dtype"),
            phase=None if training is None else "training" if training else "inference",
            sizes=sizes,
            overrides=_overrides(given.pop("settings")),
        )
        plain = {name: given.pop(name) for name in ("config", "device", "python", "fail_fast", "dry_run")}
        budget, out = _budget(given.pop("budget")), given.pop("out")
        out = out and make_folder(out)
        files = check_writable({flag: path for flag in OUTPUTS if (path := given.pop(flag[2:].replace("-", "_")))})
        command(options=Options(selection=selection, budget=budget, files=files, out=out, **plain), **given)

    decorated: Callable[..., None] = with_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def read_config(path: Path, source: str | None = None) -> Config:
    try:
        with path.open("rb") as file:
            return parse_config(file.read(MAX_BYTES + 1), source or str(path), Config)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Give --config a config file.") from None


def with_setting(selection: Selection, assignment: str) -> Selection:
    """Return the selection with one more KEY=VALUE, from `--versus`. It wins over the flags."""
    _require_text([assignment])
    more = _overrides((re.sub(r"^mode=", "compile.mode=", assignment),), "--versus").given()
    flags = dict.fromkeys(more.keys() & {"backend", "dtype", "autocast", "phase"})
    return selection.model_copy(
        update={"overrides": _settings(merged(selection.overrides.given(), more), "--versus"), **flags}
    )


def _require_text(values: Iterable[tuple[str, ...] | str | None]) -> None:
    """Reject arguments that are not UTF-8. Python holds their bytes as lone surrogates, which JSON cannot save."""
    for text in ("".join(value or ()) for value in values):
        if re.search("[\ud800-\udfff]", text):
            raise InputError(f"The argument {text!r} is not UTF-8 text. Type it again.")


def _names(values: tuple[str, ...]) -> tuple[str, ...]:
    """Split at commas, but not at those in `case[a=1,b=2]` or `path:FILE,class:NAME`."""
    parts = (
        [_in_checkout(value)] if value.startswith(("path:", "class:")) else re.split(r",(?![^\[]*\])", value)
        for value in values
    )
    return tuple(name.strip() for names in parts for name in names if name.strip())


def _in_checkout(model: str) -> str:
    """Make a model's path relative to the checkout's root, so that each tree supplies its own version."""
    root = Path(Git(Path.cwd()).ask("rev-parse", "--show-toplevel") or Path.cwd())

    def named(match: re.Match[str]) -> str:
        file = Path(match[0]).expanduser().resolve()
        return str(file.relative_to(root) if file.is_relative_to(root) else file)

    return re.sub(r"(?<=path:).+?(?=,class:|$)", named, model)


def _modes(text: str | None) -> tuple[Mode, ...] | None:
    return None if text is None else _settings({"modes": _names((text.lower(),))}, "--modes").modes


def _size(text: str) -> tuple[str, int]:
    if match := re.fullmatch(r"\s*(\w+)\s*=\s*(\d{1,18})\s*", text):
        return match[1], int(match[2])
    raise InputError(f"--size: {text!r} is not NAME=N. Write it like --size seq=128.")


def _budget(text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise InputError(f"--budget: {error}.") from None


def _overrides(assignments: tuple[str, ...], option: str = "-c") -> CaseSettings:
    nested: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key:
            raise InputError(
                f"{option}: {assignment!r} is not KEY=VALUE. Write it like {option} inductor.freezing=true."
            )
        top, _, rest = key.partition(".")
        if top not in CaseSettings.model_fields:
            if top not in TORCH_CONFIGS and (meant := nearest(top, [*CaseSettings.model_fields, *TORCH_CONFIGS], 0.8)):
                raise InputError(f"{option}: {top}: unknown key. Did you mean `{meant}`? Else write inductor.{key}.")
            # A bare name is Inductor's, as in PyTorch's own harness.
            top, rest = "torch_config", key if top in TORCH_CONFIGS else f"inductor.{key}"
        path = [top, *(rest.split(".", 0 if top == "torch_config" else 1) if rest else [])]
        inner = nested
        for name in path[:-1]:
            if not isinstance(inner.get(name), dict):
                inner[name] = {}
            inner = inner[name]
        inner[path[-1]] = _value(text, tuple(path), option)
    return _settings(nested, option)


def _value(text: str, key: tuple[str, ...], option: str) -> object:
    """Parse a value as the config file would under that key. Strings need no quotes."""
    expected = functools.reduce(expected_under, key, expected_of(CaseSettings))
    if expected == (str,) and not text.startswith(("'", '"')):
        return text
    try:
        return read_document(text.encode(), option, expected, key).data
    except AmbiguousValue:
        raise
    except InputError:
        return text


def _settings(given: dict[str, Any], option: str) -> CaseSettings:
    try:
        return CaseSettings.model_validate(given)
    except ValidationError as error:
        raise InputError(explain(error, CaseSettings, option, {})) from None
