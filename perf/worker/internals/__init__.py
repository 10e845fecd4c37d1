"""The only code that touches torch's private APIs. Each is found by feature; a missing reading is None."""
