"""Whether a PR may land, read from the checks on GitHub."""

import logging
from collections.abc import Sequence
from typing import Literal

from pydantic import Field, computed_field

from drperf.bot.github.repository import Repository
from drperf.bot.model.check import CHECK_NAME, GatedPull, State, is_held, read_record
from drperf.bot.model.github import CheckRun
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.report.escape import for_terminal
from drperf.bot.stacks.changes import differs_in_measured_paths, is_judged
from drperf.bot.stacks.mirror import Mirror
from drperf.bot.stacks.resolver import StackResolver
from drperf.bot.stacks.trunk import read_trunk
from drperf.perf.config import CONFIG_PATH
from drperf.perf.errors import InputError
from drperf.perf.model.comparison import Tree
from drperf.perf.value import Value

log = logging.getLogger(__name__)


class Gate(Value):
    format: Literal[1] = 1
    pulls: tuple[GatedPull, ...] = Field(description="Bottom first; the last is the PR that was asked about")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def may_land(self) -> bool:
        return all(pull.state == "pass" for pull in self.pulls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def in_the_way(self) -> GatedPull | None:
        """The lowest PR with a real failure, or else the lowest that does not pass."""
        refused = [pull for pull in self.pulls if pull.state != "pass"]
        return next((pull for pull in refused if pull.state == "blocked"), next(iter(refused), None))

    @property
    def exit_status(self) -> int:
        return 0 if self.in_the_way is None else 1 if self.in_the_way.state == "blocked" else 3


def gate(repository: Repository, mirror: Mirror, number: int) -> Gate:
    """Return whether a PR, with every open PR under it, may land."""
    name = repository.info.full_name
    trunk = read_trunk(mirror, repository.info.default_branch)
    no_config = f"{name} has no {CONFIG_PATH} on {repository.info.default_branch}, so no PR is judged."
    if trunk is None:
        raise InputError(no_config)
    warn_if_invalid(trunk)
    resolver = StackResolver(repository, mirror, trunk.branch)
    pull = resolver.pull(number)
    if pull is None or not pull.open:
        raise InputError(f"#{number} is closed." if pull else f"{name} has no PR #{number}.")
    if not is_judged(mirror, trunk, stack := resolver.up_to(pull)):
        raise InputError(no_config)
    return gate_stack(repository, mirror, trunk.config.app, trunk, stack)


def warn_if_invalid(trunk: Trunk) -> None:
    """Log an invalid trunk config. It must not block, or the PR that repairs it could not land."""
    if trunk.error:
        log.warning(
            "Trunk's config is invalid or too new for this drperf, so its last valid version is used. %s",
            for_terminal(trunk.error),
        )


def gate_stack(repository: Repository, mirror: Mirror, app: str, trunk: Trunk, stack: Sequence[StackEntry]) -> Gate:
    rows = []
    for index, entry in enumerate(stack):
        checks = repository.check_runs(entry.pull.head.sha, CHECK_NAME)
        state, reason = _pull_state(entry, stack[index - 1] if index else None, checks, app, trunk, mirror)
        rows.append(GatedPull(pr=entry.number, state=state, reason=reason, head=entry.head.commit, orig=entry.orig))
    return Gate(pulls=tuple(rows))


def _pull_state(
    entry: StackEntry, lower: StackEntry | None, checks: list[CheckRun], app: str, trunk: Trunk, mirror: Mirror
) -> tuple[State, str]:
    records = ((run, read_record(run.text)) for run in checks if run.app == app)
    # A newer check with no record may be this PR's too, so do not fall back to an older one.
    run, record = next(((r, rec) for r, rec in records if rec is None or rec.pr == entry.number), (None, None))
    if run is None:
        other = next((run.app for run in checks if run.app != app), None)
        hint = f"; there is one from `{other}`, which `app` in {CONFIG_PATH} does not name"
        return "missing", f"its head has no check from `{app}`" + (hint if other else "")
    if record is None:
        return "missing", "its newest check holds no result"
    if entry.approximate:
        return "stale", "its `orig` branch is missing or differs from its head; run `ghstack` again"
    if entry.is_ghstack and lower and not entry.sits_on(lower):
        return "stale", f"it does not sit on the present #{lower.number}; run `ghstack` again"
    for what, judged, present in (
        ("head", record.head_tree, entry.head.tree),
        ("base", record.base_tree, entry.base.tree if entry.base else None),
        ("merge base", record.merge_base_tree, entry.merge_base.tree if entry.merge_base else None),
        ("policy", record.policy, trunk.policy),
    ):
        if judged != present:
            return "stale", f"its {what} has changed since it was checked"
    if record.landed != entry.landed:
        return "stale", "trunk has gained or lost part of its change, so it needs a new run"
    tip = Tree(tree=record.tip_tree) if record.tip_tree and record.outcome == "pass" else None
    if tip and entry.target and differs_in_measured_paths(mirror, trunk, tip, entry.target):
        return "stale", "a case was excused because trunk could not run it, and trunk has moved, so it needs a new run"
    if record.outcome == "pass" and run.conclusion != "success" and not is_held(run):
        return "pending", "its check has not completed"
    return record.outcome, run.title
