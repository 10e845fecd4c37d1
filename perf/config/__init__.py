"""The config file: its schema, its parser, and the selection of cases from it."""

from drperf.perf.config.parse import parse_config
from drperf.perf.config.schema import CONFIG_PATH, Policy
from drperf.perf.config.select import NoMatch, NothingSelected, Selection, select_cases, suites_of

__all__ = [
    "CONFIG_PATH",
    "NoMatch",
    "NothingSelected",
    "Policy",
    "Selection",
    "parse_config",
    "select_cases",
    "suites_of",
]
