"""Pure decisions about a stack: what to measure, and what each PR is told."""
