"""Benchmarks of `drperf explain`."""
