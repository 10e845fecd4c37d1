"""Built-in cases, loaded as users' cases are."""
