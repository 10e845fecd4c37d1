"""The `@bot` commands."""
