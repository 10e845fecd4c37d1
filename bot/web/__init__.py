"""The server's HTTP side: the webhook, health and metrics."""
