"""Extends the demo's fake GitHub for tests and benchmarks, with Actions, faults, rate limits and more routes."""

from drperf.bot.demo.fake_github.errors import CommandFailed, Refusal
from drperf.bot.demo.fake_github.state import FakeComment, FakePull
from tests.fake_github.actions.act import find_act
from tests.fake_github.actions.repository import FakeRun
from tests.fake_github.clone import Clone
from tests.fake_github.github import FakeGitHub
from tests.fake_github.instrumented import Exchange

__all__ = [
    "Clone",
    "CommandFailed",
    "Exchange",
    "FakeComment",
    "FakeGitHub",
    "FakePull",
    "FakeRun",
    "Refusal",
    "find_act",
]
