"""What Dr. Perf itself costs: its share of the time, and its memory."""
