"""Sets up a RoundRunner for one job: its trees, their environments, and the machine's devices."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from drperf.perf.environments.prepare import prepared
from drperf.perf.environments.site import Site
from drperf.perf.git import Git
from drperf.perf.measure.caches import SharedCache
from drperf.perf.measure.device import find_device, kind_of, slots_of
from drperf.perf.measure.round_runner import RoundRunner
from drperf.perf.model.environment import Environment
from drperf.perf.model.job import Job


@contextlib.contextmanager
def round_runner_for(
    job: Job,
    source: Git | Path,
    on_progress: Callable[[str], None],
    warm: bool = False,
    shared: SharedCache | None = None,
    parts: Mapping[str, str] | None = None,
    has_one_tree: bool = False,
) -> Iterator[RoundRunner]:
    """A RoundRunner for the job. `source` is a repository, or the only tree's folder, whose caches `warm` keeps.

    `parts` gives the parent's tree of each tree that has only some of a commit's hunks. It may grow meanwhile.
    With `has_one_tree`, a worker runs the job's first tree whatever its spec names.
    """
    device = kind_of(find_device(job.device, job.python), job.python)
    git, folder = (source, None) if isinstance(source, Git) else (None, source)
    in_place = {tree.tree: folder for tree in job.comparison.trees} if folder else None
    slots, kept_for = slots_of(device, job.python), folder if warm else None
    with prepared(git, job.comparison, job.python, on_progress, in_place, parts) as site_of:

        def site(tree: str, environment: Environment) -> Site:
            return site_of(job.comparison.trees[0].tree if has_one_tree else tree, environment)

        with RoundRunner(site, job.comparison.runner, device, slots, job.seed, on_progress, kept_for, shared) as runner:
            yield runner
