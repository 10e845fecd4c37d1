"""The only code that touches torch's private APIs.

Each is found by feature. A verdict's hooks are required, and one that is missing gives no result. A missing reading
that is only shown is None.
"""
