"""The routes that the stand-in serves."""
