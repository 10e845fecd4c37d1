"""What git says of a repository: its trunk, and where each PR stands. Needs a token and no database."""
