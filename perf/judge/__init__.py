"""Pure functions: samples, history and policy in, findings out. docs/verdicts.md gives the rules and their reasons."""

from drperf.perf.judge.judgement import Outside, judge, next_orders, noise_outside, proved_cases, settled_findings

__all__ = ["Outside", "judge", "next_orders", "noise_outside", "proved_cases", "settled_findings"]
