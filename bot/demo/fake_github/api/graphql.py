"""Answers ghstack's GraphQL queries. It does not parse them, and returns every field that they might ask for."""

from flask import Blueprint

from drperf.bot.demo.fake_github.api import call
from drperf.bot.demo.fake_github.errors import Refusal
from drperf.bot.demo.fake_github.state import FakePull
from drperf.bot.demo.fake_github.values import Json

routes = Blueprint("graphql", __name__)


@routes.post("/api/graphql")
def query() -> Json:
    if not call.caller().login:
        raise Refusal(401, "This endpoint requires you to be authenticated.")
    variables = call.optional("variables", dict) or {}
    if "repository(" not in call.required("query", str) or not {"owner", "name"} <= set(variables):
        raise Refusal(501, "The fake GitHub serves only the GraphQL queries that ghstack makes")
    name = f"{variables['owner']}/{variables['name']}"
    repo = call.github().repositories.get(name.lower())
    if repo is None or not call.visible(repo):
        return _unresolved(f"a Repository with the name '{name}'")
    found = {"id": f"R_{repo.id}", "isFork": repo.parent is not None, "defaultBranchRef": {"name": repo.default_branch}}
    if "number" in variables:
        pull = repo.issues.get(variables["number"])
        if not isinstance(pull, FakePull):
            return _unresolved(f"a PullRequest with the number of {variables['number']}")
        found["pullRequest"] = {"headRefName": pull.head, "baseRefName": pull.base, "closed": pull.state == "closed"}
    return {"data": {"repository": found}}


def _unresolved(what: str) -> Json:
    error = {"type": "NOT_FOUND", "message": f"Could not resolve to {what}."}
    return {"data": {"repository": None}, "errors": [error]}
