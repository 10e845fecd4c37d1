"""Which config's cases judge a change. The server, the no-server report and `drperf compare` all ask here."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from drperf.bot.model.config import Config
from drperf.perf.config import Selection, select_cases
from drperf.perf.model.case import Case, Device


def judging_config(
    trunks: Config,
    own: Iterable[Config | None],
    has_cases: Callable[[Config], bool] = lambda config: bool(config.cases),
) -> Config:
    """Return trunk's config, so that a change cannot loosen its own rules.

    While trunk has no cases, it is the first of the changes' `own` configs that brings some, or else the last.
    """
    configs = [trunks, *filter(None, own)]
    return next(filter(has_cases, configs), configs[-1])


@lru_cache(8)
def cases_of(config: Config | None, device: Device) -> tuple[Case, ...]:
    """Return every case of a config, as it runs on that device."""
    return select_cases(config, Selection(), device) if config and config.cases else ()


def cases_beyond(cases: Sequence[Case], known: Iterable[Case]) -> tuple[Case, ...]:
    """Return the cases whose names are not among the known ones, such as those that a PR adds."""
    names = {case.name for case in known}
    return tuple(case for case in cases if case.name not in names)
