"""The only code that touches torch's private APIs, which it finds by feature and not by version.

If a hook that a verdict needs is missing, the cell has no result. A reading that is only displayed is then None.
"""
