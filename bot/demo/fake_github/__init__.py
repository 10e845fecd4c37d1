"""A stateful stand-in for GitHub on loopback, over real git repositories. It serves the demo and the tests."""

from bot.demo.fake_github.actions.act import find_act
from bot.demo.fake_github.actions.runs import FakeRun
from bot.demo.fake_github.checks import FakeCheck
from bot.demo.fake_github.clone import Clone
from bot.demo.fake_github.errors import CommandFailed, Refusal
from bot.demo.fake_github.github import FakeGitHub
from bot.demo.fake_github.issues import FakeComment, FakeIssue
from bot.demo.fake_github.pulls import FakePull
from bot.demo.fake_github.repository import FakeRepository

__all__ = [
    "Clone",
    "CommandFailed",
    "FakeCheck",
    "FakeComment",
    "FakeGitHub",
    "FakeIssue",
    "FakePull",
    "FakeRepository",
    "FakeRun",
    "Refusal",
    "find_act",
]
