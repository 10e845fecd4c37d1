import io
from graphlib import TopologicalSorter

import grimp
from flask import Blueprint, request
from rich.console import Console

from drperf.bot.demo import play
from drperf.bot.demo.fake_github.github import CoreGitHub
from tests.e2e.simulation import Fleet


def test_the_core_serves_every_request_that_the_demo_makes(tmp_path, monkeypatch):
    spy, unserved = Blueprint("spy", __name__), []

    @spy.after_app_request
    def note(response):
        if response.status_code >= 500:
            unserved.append(f"{request.method} {request.path}")
        return response

    monkeypatch.setattr(CoreGitHub, "extra_routes", [spy])
    monkeypatch.setattr(play, "LocalRunner", Fleet())
    stack = play.play(tmp_path, Console(file=io.StringIO()))

    assert unserved == []
    assert [(pull.conclusion, len(pull.comments)) for pull in stack] == [("success", 1)] * 3


def test_the_extension_for_tests_has_no_import_cycle():
    """The import contracts in pyproject.toml cover only the installed packages."""
    graph = grimp.build_graph("tests", cache_dir=None)
    modules = graph.find_descendants("tests.fake_github")
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in modules}).prepare()
