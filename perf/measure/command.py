"""Takes a round of a case that is a command."""

import random
from collections.abc import Mapping, Sequence

from perf.environments.site import Site
from perf.evidence import Order, Sample


def command_samples(
    order: Order, sites: Sequence[Site], environments: Sequence[Mapping[str, str]], rng: random.Random
) -> tuple[Sample, ...]:
    """One sample for each seat. The caller holds the device. Each environment has a private TMPDIR."""
    raise NotImplementedError
