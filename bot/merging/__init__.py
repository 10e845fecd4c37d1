"""Whether a stack may land, and landing it. Needs a token and no database."""
