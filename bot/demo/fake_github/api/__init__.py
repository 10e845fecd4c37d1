"""The routes that the fake GitHub serves."""
