"""The server at the size of a very large repository, with simulated measurements."""
