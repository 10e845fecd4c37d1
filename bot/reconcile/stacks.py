"""Finds the stacks that some PRs belong to, and remembers how they are linked."""

from collections.abc import Callable, Iterable

from drperf.bot.desk import Desk
from drperf.bot.github.values import Pull
from drperf.bot.stacks.ghstack_marks import orig_branch
from drperf.bot.stacks.survey import Position
from drperf.perf.value import digest


def fingerprint(pull: Pull, tip: Callable[[str], str | None], trunk: str) -> str:
    """Changes with all that a verdict depends on. ghstack can move `orig` or `base` and leave the PR untouched."""
    branches = (None if pull.base.ref == trunk else pull.base.ref, orig_branch(pull))
    tips = [tip(branch) for branch in branches if branch]
    return digest(
        [pull.head.sha, pull.base.ref, pull.draft, pull.title, sorted(label.name for label in pull.labels), tips]
    )


def gather(desk: Desk, trunk: str, numbers: Iterable[int]) -> tuple[list[list[Position]], set[int]]:
    """Every stack that these PRs are or were part of, each bottom first, and the PRs met that are not open."""
    positions: dict[int, Position] = {}
    seen: set[int] = set()
    frontier = set(numbers)
    while frontier:
        frontier |= desk.records.pulls.linked(frontier) - seen
        seen |= frontier
        desk.survey.fetch(frontier)
        found = desk.records.pulls.linked(frontier)
        for pull in filter(None, map(desk.survey.open_pull, sorted(frontier))):
            position = positions[pull.number] = desk.survey.position(pull)
            _place(desk, position)
            found.update(position.below)
            if not pull.from_fork and pull.head.ref != trunk:
                found.update(desk.records.pulls.with_base(pull.head.ref))
        frontier = found - seen
    return _split(positions), seen - positions.keys()


def _place(desk: Desk, position: Position) -> None:
    pull, base, records = position.pull, position.base, desk.records
    own = desk.mirror.git.run("rev-list", "--first-parent", f"{base.commit}..{pull.head.sha}").split() if base else []
    records.heads.record(pull)
    records.pulls.place(pull, position.below, own[-1] if own else "")
    trees = f"{position.head.tree} {base and base.tree}"
    if records.pulls.memory(pull.number).trees != trees:
        records.pulls.remember(pull.number, trees=trees, changed_at=desk.clock.now(), histories={})


def _split(positions: dict[int, Position]) -> list[list[Position]]:
    groups: list[set[int]] = []
    for position in positions.values():
        own = {position.number, *position.below} & positions.keys()
        groups = [
            *(group for group in groups if not group & own),
            own.union(*(group for group in groups if group & own)),
        ]
    return [sorted((positions[n] for n in group), key=lambda p: (len(p.below), p.number)) for group in groups]
