"""Downloads artifacts and logs, which GitHub redirects to a short-lived signed URL on another host."""

from collections.abc import Generator

import requests

from drperf.bot.github.api import Api, GitHubError

_CHUNK_BYTES = 2**18


def download(api: Api, path: str, what: str) -> Generator[bytes, None, None]:
    """Stream a file. A missing file raises `GitHubError` with status 404 or 410."""
    _, headers, _ = api.request("GET", path)
    try:
        # The address is signed, so it gets no token, and stays out of the error.
        with requests.get(headers["location"], stream=True, timeout=30) as reply:
            if reply.status_code == 404:
                raise GitHubError(f"{what} does not exist.", 404)
            reply.raise_for_status()
            yield from reply.iter_content(_CHUNK_BYTES)
    except (requests.RequestException, KeyError) as error:
        raise GitHubError(f"{what} could not be downloaded ({type(error).__name__}).") from None
