"""Changes to the fake GitHub's state, each with the webhooks that GitHub sends for it."""
