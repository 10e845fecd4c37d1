"""Selects the suites' cases as a config and flags would, and runs them in real workers."""

from drperf.perf.config import Policy, Selection, parse_config, select_cases
from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from tests.perf.measure.trees import runner_in


def select(config="", device="cpu", **selection):
    policy = parse_config(config.encode(), "drperf.yml", Policy)
    return {case.name: case for case in select_cases(policy, Selection(**selection), device)}


def take(folder, *cases, mode="backed"):
    with runner_in(folder.parent) as runner:
        seats = (WorkerSpec(tree=folder.name, mode=mode),)
        return [runner.take(RoundSpec(case=case, workers=seats)).samples[0] for case in cases]
