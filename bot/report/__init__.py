"""Renders findings as terminal text, Markdown and HTML. The wording is in templates/."""
