"""The GitHub client. No other package calls GitHub's API."""
