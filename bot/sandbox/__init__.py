"""A stateful stand-in for GitHub on loopback, over real git repositories. It serves the demo and the tests."""

from bot.sandbox.actions.act import find_act
from bot.sandbox.actions.runs import Run
from bot.sandbox.checks import Check
from bot.sandbox.clone import Clone
from bot.sandbox.errors import CommandFailed, Refusal
from bot.sandbox.github import Sandbox
from bot.sandbox.issues import Comment, Issue
from bot.sandbox.pulls import Pull
from bot.sandbox.repository import Repository

__all__ = [
    "Check",
    "Clone",
    "CommandFailed",
    "Comment",
    "Issue",
    "Pull",
    "Refusal",
    "Repository",
    "Run",
    "Sandbox",
    "find_act",
]
