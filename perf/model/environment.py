"""The config's `environment`."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from drperf.perf.units import Duration
from drperf.perf.value import Value

Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Patterns = Annotated[tuple[Text, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]

_STRATEGIES_OF_KEY = {
    "build": ("build",),
    "wheel": ("wheel", "overlay"),
    "artifact": ("wheel", "overlay"),
    "commit": ("overlay",),
    "no_build": ("overlay",),
}
_EXAMPLES = {"build": "pip install --no-build-isolation .", "wheel": "/wheels/{commit}/*.whl"}


class Environment(Value):
    """How a tree is made importable."""

    strategy: Literal["checkout", "overlay", "wheel", "build"] = "checkout"
    python: str | None = None
    build: Text | None = Field(default=None, description="A shell line, run in the tree")
    wheel: Text | None = Field(default=None, description="A path or URL, with {commit} or {tree}")
    artifact: Text | None = Field(default=None, description="In place of `wheel`: a commit's Actions artifact, by name")
    commit: str | None = Field(default=None, description="What the overlay's torch was built from")
    no_build: Patterns = Field(default=(), description="More paths whose changes the overlay accepts")
    pins: Patterns = Field(default=(), description="The files that pin dependencies")
    extras: Patterns = Field(default=(), description="The pins' optional dependencies and dependency groups to install")
    install: Text | None = Field(default=None, description="A shell line that installs the pins, in place of pip")
    submodules: bool | None = Field(default=None, description="True also fetches them; None follows the strategy")
    timeout: Annotated[Duration, Field(gt=0)] = Field(
        default=4 * 3600, description="For a build, its wait or a download"
    )

    @field_validator("commit", mode="before")
    @classmethod
    def _is_a_hash(cls, commit: object) -> object:
        if commit is not None and not (isinstance(commit, str) and re.fullmatch("[0-9a-f]{7,64}", commit)):
            raise ValueError("write the commit's hash, in quotes; a branch or tag could move")
        return commit

    @field_validator("no_build", "pins")
    @classmethod
    def _are_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if bad := [each for each in patterns if "\\" in each or ".." in each.split("/")]:
            raise ValueError(f"write {bad[0]} from the repository's root, with forward slashes")
        return patterns

    @field_validator("wheel", "artifact")
    @classmethod
    def _has_known_fields(cls, wheel: str | None) -> str | None:
        if unknown := re.search(r"\{(?!commit\}|tree\})[^}]*\}?", wheel or ""):
            raise ValueError(f"{unknown[0]} stands for nothing; write {{commit}} or {{tree}}")
        if wheel and "://" in wheel and not wheel.startswith(("https://", "http://")):
            raise ValueError("write a path, or a URL that starts with https:// or http://")
        return wheel

    @field_validator("artifact")
    @classmethod
    def _is_an_artifacts_name(cls, name: str | None) -> str | None:
        if name and (not name.strip(".") or re.search(r'["\\/:<>|*?\r\n]', name)):
            raise ValueError("write the artifact's exact name, as its upload step gives it")
        return name

    @model_validator(mode="after")
    def _fits_the_strategy(self) -> Self:
        for key, strategies in _STRATEGIES_OF_KEY.items():
            if getattr(self, key) and self.strategy not in strategies:
                raise ValueError(f"`{key}` is for `strategy: {strategies[0]}`; set that, or remove `{key}`")
        if self.wheel and self.artifact:
            raise ValueError("`wheel` and `artifact` both say where the wheel is; remove one")
        if self.strategy in _EXAMPLES and not (getattr(self, self.strategy) or self.artifact):
            line = f"{self.strategy}: {_EXAMPLES[self.strategy]}"
            raise ValueError(f"`{self.strategy}` is missing; add a line like `{line}`")
        if self.strategy == "wheel" and not self.has_wheel_per_commit:
            raise ValueError("`wheel` has no {commit} or {tree}, so both sides would get the same wheel")
        if self.install and not self.pins:
            raise ValueError("`install` needs `pins`, the files that it reads")
        if self.extras and (self.install or not self.pins):
            raise ValueError("`extras` needs `pins: [pyproject.toml]` or a setup.cfg there, and no `install`")
        return self

    @property
    def has_wheel_per_commit(self) -> bool:
        return bool(self.artifact) or "{" in (self.wheel or "")

    @property
    def needs_commit(self) -> bool:
        """Whether only a tree that CI has built can be measured."""
        return self.strategy == "wheel"
