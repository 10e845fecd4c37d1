"""Makes the list of requests that a case with `traffic` replays. Every worker of a tree gets the same one."""

import random
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from drperf.perf.environments.site import Unusable
from drperf.perf.errors import InputError
from drperf.perf.formats.traffic import read_requests
from drperf.perf.model.case import Case, Dimension
from drperf.perf.model.evidence import Fault
from drperf.perf.model.traffic import DEFAULT_REQUESTS, MAX_REQUESTS, Request, SizeRange


def requests_of(case: Case, folder: Path) -> list[Request]:
    """Returns the requests, from the ranges or from the file in `folder`. Raises `Unusable` for a bad file."""
    if not isinstance(case.traffic, str):
        return drawn(case.traffic, case.dynamic, case.requests or DEFAULT_REQUESTS) if case.traffic else []
    file = (folder / case.traffic).resolve()
    # A PR's link must not have the coordinator read, and quote, a file that the PR's own code cannot.
    if not (file.is_relative_to(folder.resolve()) and file.is_file()):
        message = f"{case.traffic} is not a file in this tree. Commit it, or correct the path."
        raise Unusable(Fault(cause="missing", message=message, key="traffic"))
    try:
        return _read(file, case)
    except InputError as error:
        # With `lacks`, a file that is bad on both sides gives no result, and does not pass as broken on trunk.
        fault = Fault(cause="bad_case", message=f"{case.traffic}: {error}", key="traffic", lacks="file")
        raise Unusable(fault) from None


def drawn(ranges: Mapping[str, SizeRange], dynamic: Mapping[str, Dimension], count: int) -> list[Request]:
    """Draws each size from a seeded generator of its own, so that adding another size leaves it alone."""
    columns = {}
    for name, each in ranges.items():
        step, dice = dynamic.get(name, Dimension()).multiple_of, random.Random(name)
        values = range(-(-each.min // step) * step, each.max + 1, step)
        # Only `random()` is promised to give the same numbers in every version of Python.
        columns[name] = [values[int(dice.random() * len(values))] for _ in range(count)]
    return [{name: values[at] for name, values in columns.items()} for at in range(count)]


def with_dynamic_traffic(case: Case, requests: Sequence[Request]) -> Case:
    """Returns the case with every size dynamic that the requests vary. Only they can say which a file has."""
    varied = [name for name in case.sizes if len({each[name] for each in requests if name in each}) > 1]
    added = {name: Dimension() for name in varied if name not in case.dynamic}
    return case.changed(dynamic=case.dynamic | added) if added else case


def _read(file: Path, case: Case) -> list[Request]:
    requests = list(islice(read_requests(file, case.sizes), case.requests or MAX_REQUESTS + 1))
    if len(requests) > MAX_REQUESTS:
        raise InputError(f"has over {MAX_REQUESTS:,} requests. Replay its first ones, as with `requests: 1000`.")
    for number, request in enumerate(requests, 1):
        for name, value in request.items():
            dimension = case.dynamic.get(name, Dimension())
            if not dimension.allows(value) or (value == 0 and dimension.min is None):
                raise InputError(f"request {number} has {name}={value}, which `dynamic` does not allow.")
    return requests
