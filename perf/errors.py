"""The exception for errors that users can fix."""


class InputError(Exception):
    """Bad usage, config or input: exit status 2. The message says what is wrong, where, and what to do."""
