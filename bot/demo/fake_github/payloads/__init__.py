"""The JSON that GitHub sends, in replies and webhooks alike."""
