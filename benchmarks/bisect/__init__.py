"""How often, and at what cost, `drperf bisect` finds the guilty commit and hunk."""
