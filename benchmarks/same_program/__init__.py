"""The same-program proof: whether it is ever wrong, and what it saves."""
