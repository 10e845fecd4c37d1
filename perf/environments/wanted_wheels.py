"""Lists the wheels that CI must have built before a comparison can be measured."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from drperf.perf.environments.history import CommitHistory
from drperf.perf.environments.wheels import downloaded_artifact, exists
from drperf.perf.git import Git
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.environment import Environment
from drperf.perf.model.reasons import Reason


@dataclass(frozen=True)
class WantedWheel:
    """The wheel of one tree. It may have been built for any of `commits`."""

    environment: Environment
    tree: str
    commits: tuple[str, ...]
    is_merge_base: bool

    def place(self, commit: str) -> str:
        """The artifact's name, or the path or URL, for one of the commits."""
        pattern = self.environment.artifact or self.environment.wheel or ""
        return pattern.replace("{tree}", self.tree).replace("{commit}", commit)

    @property
    def description(self) -> Reason:
        commit = self.commits[0]
        if self.environment.artifact:
            return Reason("wheel_artifact", name=self.place(commit), commit=commit)
        return Reason("wheel_at", place=self.place(commit))

    def is_here(self, root: Path) -> bool | None:
        """Whether this machine can read it with no token. None where it is absent or only out of reach."""
        if self.environment.artifact:
            return downloaded_artifact(self.environment.artifact, self.tree) is not None
        answers = set()
        for place in dict.fromkeys(map(self.place, self.commits)):
            if answer := exists(place, root):
                return True
            answers.add(answer)
        return None if None in answers else False


def wanted_wheels(git: Git, comparison: Comparison, cases: Iterable[Case]) -> list[WantedWheel]:
    """Return the wheels that these cases of a comparison need. A tree with no commit has none to wait for."""
    history, trees = CommitHistory(git, comparison), [each.tree for each in comparison.trees]
    environments = dict.fromkeys(case.environment for case in cases if case.running_modes)
    merge_bases = {pair.merge_base for pair in comparison.pairs}
    return [
        WantedWheel(environment, tree, tuple(commits), tree in merge_bases)
        for environment in environments
        if environment.has_wheel_per_commit
        for tree in (trees if environment.strategy == "wheel" else dict.fromkeys(map(history.baseline, trees)))
        if (commits := history.commits(tree))
    ]
