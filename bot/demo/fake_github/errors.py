"""The errors that the fake GitHub raises."""

from collections.abc import Mapping


class Refusal(Exception):
    """An error that GitHub would answer with. Routes turn it into a reply; direct calls just raise it."""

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
