"""What the server does for each queued task. It is the only code with a `TaskContext`."""
