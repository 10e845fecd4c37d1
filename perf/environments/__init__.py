"""Makes a tree importable, by the configured strategy."""
