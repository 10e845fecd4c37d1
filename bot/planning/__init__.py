"""Which of a stack's PRs are measured, and what each is told. The server and `drperf report` share it."""
