"""Error rates of the scheduler and judge on simulated PRs, beside other tools' rules."""
