"""Compares two result files whose samples were not taken in pairs, for `drperf diff`."""
