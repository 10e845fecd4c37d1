"""`drperf init`, which sets a repository up, and `drperf doctor`, which checks the set-up."""
