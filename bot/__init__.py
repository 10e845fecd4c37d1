"""The GitHub bot: decides what to measure, and reports the results. The server never imports torch."""
