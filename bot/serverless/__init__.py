"""The set-up with no server: one workflow measures a PR, and another judges the rounds again and posts."""
