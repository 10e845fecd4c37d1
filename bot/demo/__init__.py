"""`drperf demo`: the whole product on one machine, against the stand-in for GitHub."""
