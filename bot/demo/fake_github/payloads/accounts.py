"""JSON for users, Apps, installations and repositories."""

from urllib.parse import quote

from drperf.bot.demo.fake_github.access import FakeApp, FakeInstallation
from drperf.bot.demo.fake_github.state import FakeGitHubState, FakeRepository
from drperf.bot.demo.fake_github.values import Json, stable_id, timestamp

_EPOCH = "2024-01-01T00:00:00Z"
_USER_LINKS = "followers following gists starred subscriptions organizations repos events received_events"
_REPOSITORY_LINKS = (
    "archive assignees blobs branches collaborators comments commits compare contents contributors deployments "
    "downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels "
    "languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags "
    "teams trees"
)
_REPOSITORY_COUNTS = (
    "forks forks_count network_count open_issues open_issues_count size stargazers_count subscribers_count "
    "watchers watchers_count"
)
_REPOSITORY_FEATURES = "archived disabled has_discussions has_downloads has_pages has_projects has_wiki is_template"


def user(github: FakeGitHubState, login: str) -> Json:
    url = f"{github.api_url}/users/{quote(login)}"
    return {
        "login": login,
        "id": stable_id(login),
        "node_id": f"U_{stable_id(login)}",
        "type": "Bot" if login.endswith("[bot]") else "Organization" if login in github.installations else "User",
        "site_admin": False,
        "gravatar_id": "",
        "url": url,
        "html_url": f"{github.web_url}/{quote(login)}",
        "avatar_url": f"{github.web_url}/{quote(login)}.png",
        **{f"{link}_url": f"{url}/{link}" for link in _USER_LINKS.split()},
    }


def app(github: FakeGitHubState, app: FakeApp) -> Json:
    return {
        "id": app.id,
        "slug": app.slug,
        "node_id": f"A_{app.id}",
        "owner": user(github, f"{app.slug}-team"),
        "name": app.slug,
        "description": None,
        "external_url": github.web_url,
        "html_url": f"{github.web_url}/apps/{app.slug}",
        "created_at": _EPOCH,
        "updated_at": _EPOCH,
        "permissions": dict(app.permissions),
        "events": list(app.events),
    }


def installation(github: FakeGitHubState, installation: FakeInstallation) -> Json:
    account = user(github, installation.account)
    return {
        "id": installation.id,
        "account": account,
        "app_id": github.app_id,
        "app_slug": github.app_slug,
        "target_id": account["id"],
        "target_type": "Organization",
        "repository_selection": "selected",
        "access_tokens_url": f"{github.api_url}/app/installations/{installation.id}/access_tokens",
        "repositories_url": f"{github.api_url}/installation/repositories",
        "html_url": f"{github.web_url}/settings/installations/{installation.id}",
        "permissions": dict(installation.permissions),
        "events": list(github.app.events),
        "single_file_name": None,
        "created_at": _EPOCH,
        "updated_at": _EPOCH,
        "suspended_by": account if installation.suspended else None,
        "suspended_at": _EPOCH if installation.suspended else None,
    }


def installation_event(repo: FakeRepository, installed: FakeInstallation, action: str) -> Json:
    return _about_installation(repo, installed, action) | {"repositories": [_repository_name(repo)]}


def selection_event(repo: FakeRepository, installed: FakeInstallation, action: str) -> Json:
    return _about_installation(repo, installed, action) | {
        "repository_selection": "selected",
        "requester": None,
        "repositories_added": [_repository_name(repo)] if action == "added" else [],
        "repositories_removed": [_repository_name(repo)] if action == "removed" else [],
    }


def repository(repo: FakeRepository) -> Json:
    return {
        **_repository_name(repo),
        "owner": user(repo.github, repo.owner),
        "fork": repo.parent is not None,
        "visibility": "private" if repo.private else "public",
        "default_branch": repo.default_branch,
        "url": repo.url,
        "html_url": repo.html_url,
        "svn_url": repo.html_url,
        "clone_url": repo.clone_url,
        "git_url": f"git://{repo.github.host}/{repo.full_name}.git",
        "ssh_url": f"git@{repo.github.host}:{repo.full_name}.git",
        "has_issues": True,
        "topics": [],
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), timestamp(repo.created_at)),
        **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
        **dict.fromkeys(_REPOSITORY_COUNTS.split(), 0),
        **dict.fromkeys(_REPOSITORY_FEATURES.split(), False),
        **{f"{link}_url": f"{repo.url}/{link}" for link in _REPOSITORY_LINKS.split()},
    }


def association(repo: FakeRepository, login: str) -> str:
    return "NONE" if repo.roles.get(login.lower(), "none") == "none" else "COLLABORATOR"


def _repository_name(repo: FakeRepository) -> Json:
    return {
        "id": repo.id,
        "node_id": f"R_{repo.id}",
        "name": repo.name,
        "full_name": repo.full_name,
        "private": repo.private,
    }


def _about_installation(repo: FakeRepository, installed: FakeInstallation, action: str) -> Json:
    github = repo.github
    return {"action": action, "installation": installation(github, installed), "sender": user(github, "maintainer")}
