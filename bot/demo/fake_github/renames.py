"""Renames a repository. As on GitHub, git still serves the old name, and the API redirects from it."""

from bot.demo.fake_github.repository import FakeRepository


def rename(repo: FakeRepository, name: str) -> None:
    github, old, new = repo.github, repo.full_name, f"{repo.owner}/{name}"
    with github.lock:
        if installation := repo.installation:
            installation.repositories ^= {old, new}
        github.repositories[new.lower()] = repo
        repo.name, repo.full_name = name, new
        repo.clone_url, repo.html_url, repo.url = (
            url.replace(old, new) for url in (repo.clone_url, repo.html_url, repo.url)
        )
