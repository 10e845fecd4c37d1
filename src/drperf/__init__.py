"""Dr. Perf. The wheel holds the repository's bot/, perf/, templates/ and workflows/ under this one name.

In a checkout they are links beside this file, so that an editable install, mypy and editors see the same package.
"""
