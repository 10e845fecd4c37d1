"""Finds out whether CI has built a comparison's wheels, and downloads those that are Actions artifacts."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasPath, Field

from drperf.bot.github.actions import Artifact
from drperf.bot.github.api import PAGE_SIZE, GitHubError
from drperf.bot.github.downloads import download
from drperf.bot.github.repository import Repository
from drperf.bot.model.github import Payload
from drperf.perf.environments.wanted_wheels import WantedWheel, wanted_wheels
from drperf.perf.environments.wheels import MAX_BYTES, artifact_path
from drperf.perf.git import Git
from drperf.perf.model.comparison import Comparison

POLL_SECONDS = 120
# The local runner downloads them in a task, which holds up the repository's others.
_SPARE_BYTES = 5 * 10**9
# A run of any other event is filed under trunk's tip whatever it builds, and a dispatched benchmark runs PR code.
_BUILDING_EVENTS = ("push", "pull_request", "merge_group", "schedule")


class _BuildArtifact(Artifact):
    run: int | None = Field(default=None, validation_alias=AliasPath("workflow_run", "id"))
    commit: str | None = Field(default=None, validation_alias=AliasPath("workflow_run", "head_sha"))


class _BuildRun(Payload):
    id: int
    event: str
    head_repository: int | None = Field(default=None, validation_alias=AliasPath("head_repository", "id"))


class WheelSurvey(NamedTuple):
    """`missing` is a wheel that is not built. `is_complete` says that every one was seen."""

    missing: WantedWheel | None
    is_complete: bool


def survey_wheels(repository: Repository, wanted: Sequence[WantedWheel], root: Path) -> WheelSurvey:
    """Look for each wheel. A path or URL of which none can be seen may be one that only the runners reach."""
    found = {
        wheel: _find(repository, wheel) is not None if wheel.environment.artifact else wheel.is_here(root)
        for wheel in wanted
    }
    in_reach = {wheel.environment for wheel in wanted if found[wheel] is not None}
    missing = (wheel for wheel in wanted if not found[wheel] and wheel.environment in in_reach)
    return WheelSurvey(next(missing, None), all(found.values()))


def download_artifacts(repository: Repository, git: Git, comparison: Comparison, folder: Path) -> None:
    """Download the artifacts that hold a comparison's wheels. Measuring reports any that does not exist.

    Those that only a bisection may try come last, the likeliest to be tried first, as far as `_SPARE_BYTES` allows.
    """
    places = {each.tree: at for at, each in enumerate(comparison.trees)}
    judged = {tree for change in comparison.changes for tree in change} or set(places)
    spare_bytes = 0

    def rank(wheel: WantedWheel) -> tuple[bool, int]:
        at = places.get(wheel.tree, 0)
        return wheel.tree not in judged, -(at & -at)

    for wheel in sorted(wanted_wheels(git, comparison, comparison.every_case.values()), key=rank):
        if spare_bytes > _SPARE_BYTES or not (wheel.environment.artifact and (found := _find(repository, wheel))):
            continue
        commit, artifact = found
        if wheel.tree not in judged and (spare_bytes := spare_bytes + artifact.size_in_bytes) > _SPARE_BYTES:
            continue
        if artifact.size_in_bytes > MAX_BYTES:
            raise GitHubError(f"Artifact {artifact.id} is larger than {MAX_BYTES // 10**9} GB.", 422)
        path = artifact_path(folder, wheel.environment.artifact, wheel.tree, commit, artifact.id)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial, address = path.with_suffix(".partial"), f"{repository.path}/actions/artifacts/{artifact.id}/zip"
        with partial.open("wb") as file:
            file.writelines(download(repository.api, address, f"Artifact {artifact.id}"))
        partial.replace(path)


def _find(repository: Repository, wheel: WantedWheel) -> tuple[str, Artifact] | None:
    """Return the newest usable artifact of the first commit that has one."""
    for commit in wheel.commits:
        query = {"name": wheel.place(commit)}
        for run in _runs(repository, commit, query):
            is_own = run.head_repository == repository.info.id
            if run.event not in _BUILDING_EVENTS or (wheel.is_merge_base and not is_own):
                continue
            listed = repository.api.pages(
                f"{repository.path}/actions/runs/{run.id}/artifacts", Artifact, query, "artifacts"
            )
            if usable := [artifact for artifact in listed if not artifact.expired]:
                return commit, max(usable, key=lambda artifact: artifact.id)
    return None


def _runs(repository: Repository, commit: str, query: dict[str, str]) -> Iterator[_BuildRun]:
    """Yield a commit's runs. The list of those can be stale, so first come the runs of the newest such artifacts."""
    api, actions = repository.api, f"{repository.path}/actions"
    for artifact in islice(api.pages(f"{actions}/artifacts", _BuildArtifact, query, "artifacts"), PAGE_SIZE):
        if artifact.commit == commit and (run := api.find(f"{actions}/runs/{artifact.run}", _BuildRun)):
            yield run
    yield from api.pages(f"{actions}/runs", _BuildRun, {"head_sha": commit}, "workflow_runs")
