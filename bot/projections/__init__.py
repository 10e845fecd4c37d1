"""Precomputed dashboard data, stored so that no page has to call GitHub or judge a PR again."""
