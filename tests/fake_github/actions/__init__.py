"""GitHub Actions: workflows, their runs, and executing them with act."""
