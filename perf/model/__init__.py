"""The frozen values that the rest passes around: cases, comparisons, rounds, findings and jobs."""
