"""What Dr. Perf itself costs: its share of the time, a stack against its PRs, and its memory."""
