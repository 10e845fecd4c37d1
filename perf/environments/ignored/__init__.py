"""Gives every tree the files that git ignores in the user's checkout, such as weights and vocabularies."""
