"""What `drperf doctor` finds."""

from typing import Literal

from drperf.perf.value import Value

Topic = Literal[
    "credentials",
    "permissions",
    "config",
    "webhook",
    "workflow",
    "runners",
    "database",
    "git",
    "isolation",
    "compiler",
    "device",
]


class CheckResult(Value):
    """The result of one check. Only `failed` affects the exit status; `skipped` means that it was not run."""

    topic: Topic
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    fix: str | None = None


class Checkup(Value):
    format: Literal[1] = 1
    ok: bool
    checks: tuple[CheckResult, ...]


def ok(topic: Topic, detail: str) -> CheckResult:
    return CheckResult(topic=topic, status="ok", detail=detail)


def warning(topic: Topic, detail: str, fix: str) -> CheckResult:
    return CheckResult(topic=topic, status="warning", detail=detail, fix=fix)


def failed(topic: Topic, detail: str, fix: str) -> CheckResult:
    return CheckResult(topic=topic, status="failed", detail=detail, fix=fix)


def skipped(topic: Topic, detail: str, fix: str | None = None) -> CheckResult:
    return CheckResult(topic=topic, status="skipped", detail=detail, fix=fix)
