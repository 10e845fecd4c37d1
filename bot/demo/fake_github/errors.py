"""The ways in which the fake GitHub says no."""

from collections.abc import Mapping


class Refusal(Exception):
    """What GitHub would refuse. Over HTTP it becomes an error reply; the Python API raises it as it is."""

    def __init__(self, status: int, message: str, *, detail: str = "", headers: Mapping[str, str] | None = None):
        super().__init__(f"{status} {message} {detail}".strip())
        self.status = status
        self.message = message
        self.detail = detail
        self.headers = dict(headers or {})


class CommandFailed(Exception):
    """git, ghstack or act failed. The message holds its output."""


def not_found() -> Refusal:
    return Refusal(404, "Not Found")


def invalid(detail: str) -> Refusal:
    return Refusal(422, "Validation Failed", detail=detail)
