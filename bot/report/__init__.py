"""Findings to terminal, Markdown and HTML. Wording lives in templates/."""
