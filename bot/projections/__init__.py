"""What the dashboard stores as the bot works, so that no page asks GitHub or judges a PR again."""
