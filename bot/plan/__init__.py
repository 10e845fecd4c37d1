"""Pure decisions about a stack: what to measure, and what each PR is told. `planner.plan_stack` is the way in."""
