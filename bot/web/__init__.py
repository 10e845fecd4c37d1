"""The server's HTTP side: the webhook, health, metrics and the dashboard."""
