"""`drperf demo`: the whole product on one machine, against a fake GitHub."""
