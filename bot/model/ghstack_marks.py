"""The marks that ghstack leaves: branch names, commit trailers and the list of a stack's PRs."""

import re

from ghstack.diff import PullRequestResolved

from drperf.bot.model.github import Pull

_BRANCH = re.compile(r"(gh/[^/]+/\d+/)(?:head|base|orig|next)")
_HEADER = re.compile(r"^Stack(?: from \[ghstack\]\(\S+\))?(?: \(oldest at bottom\))?:\n((?:\* .*\n?)+)", re.MULTILINE)
_ROW = re.compile(r"^\* (?:__->__ |\*\*)?#(\d{1,9})\b", re.MULTILINE)


def folder_of(branch: str) -> str | None:
    """`gh/user/7/`, for any of the branches in it."""
    match = _BRANCH.fullmatch(branch)
    return match[1] if match else None


def orig_branch(pull: Pull) -> str | None:
    """Where the author's real commit is, for a PR that ghstack made. A fork's branch names mean nothing."""
    folder = None if pull.from_fork else folder_of(pull.head.ref)
    return f"{folder}orig" if folder and pull.head.ref == f"{folder}head" else None


def pull_in_trailer(message: str, repository: str | None = None) -> int | None:
    """The PR that a commit belongs to. The last trailer counts, since a message may quote another's.

    With `repository` (owner/name), a trailer that names another one gives None.
    """
    for line in reversed(message.splitlines()):
        if line.startswith(("Pull", "gh-metadata")) and len(line) < 500:
            found = PullRequestResolved.search(line, "[^/]+")
            if found and found.number < 2**31:
                is_ours = repository is None or repository.lower() == f"{found.owner}/{found.repo}".lower()
                return int(found.number) if is_ours else None
    return None


def listed_under(body: str, number: int) -> list[int]:
    """The PRs that a PR's description lists under it, nearest first. The list can be out of date."""
    match = _HEADER.search(body.replace("\r\n", "\n"))
    listed = [int(row) for row in _ROW.findall(match[1])] if match else []
    return listed[listed.index(number) + 1 :] if number in listed else []
