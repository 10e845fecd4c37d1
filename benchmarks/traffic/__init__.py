"""Traffic and warm starts: whether the counts are right, and what judging them costs."""
