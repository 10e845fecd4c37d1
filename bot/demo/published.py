"""Reads what the bot published on the demo's PRs, and checks it against the expected verdicts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from drperf.bot.demo.fake_github.state import FakePull
from drperf.bot.model.check import CHECK_NAME, read_record
from drperf.bot.report.markdown import COMMENT_MARKER
from drperf.bot.report.templates import phrase
from drperf.perf.model.findings import Verdict


@dataclass(frozen=True)
class PublishedPull:
    """A PR as a visitor sees it. `conclusion` is None until its check completes."""

    number: int
    title: str
    comments: tuple[str, ...]
    conclusion: str | None
    check_title: str
    check_text: str

    @staticmethod
    def on(pull: FakePull) -> "PublishedPull":
        with pull.repo.github.lock:
            checks = [check for check in pull.checks if check.name == CHECK_NAME]
            check = checks[-1] if checks else None
            return PublishedPull(
                number=pull.number,
                title=pull.title,
                comments=tuple(comment.body for comment in pull.comments if comment.body.startswith(COMMENT_MARKER)),
                conclusion=check.conclusion if check else None,
                check_title=(check and check.title) or "",
                check_text=(check and check.text) or "",
            )

    def entries(self, verdict: Verdict) -> list[str]:
        """Return the Markdown of each entry that the comment lists under a verdict's heading."""
        heading = "|".join(phrase("heading", verdict, count) for count in (1, 2))
        section = re.search(rf"<b>(?:{heading})</b>.*?^</details>", "".join(self.comments), re.DOTALL | re.MULTILINE)
        return section[0].split("\n- ")[1:] if section else []


def expectations(stack: Sequence[PublishedPull]) -> dict[str, bool]:
    """Return each claim about the demo's three PRs, with whether it holds."""
    harmless, slower, branching = stack
    first, second, third = (f"#{pull.number}" for pull in stack)
    return {
        "Each PR has one comment": all(len(pull.comments) == 1 for pull in stack),
        f"{first} is cleared": _checked(harmless, "success", ()) and not harmless.entries("real"),
        f"{second} is blocked, by itself alone": _checked(slower, "failure", (slower.number,)),
        f"{second} is blamed only for slowing unbacked mode": _only(
            slower.entries("real"), r"unbacked\*\* · latency .* slower", unless="compile time|peak memory|graph breaks"
        ),
        f"{second}'s slowdown is traced to the line that decides it": _shows(
            slower.entries("real"), r"General path: .* `transformer\.py:\d+`\s+```python\s+if guard_or_false"
        ),
        f"{third} is blocked, by itself and by {second}": _checked(
            branching, "failure", (slower.number, branching.number)
        ),
        f"{third} is blamed only for its branch, with the expression and the line": bool(branching.entries("real"))
        and all(
            re.search(r"(?s)\*\* · dynamic shapes .*batch.{1,7} 1024(` at| ·) `transformer\.py:\d+", entry)
            and "Also latency" not in entry
            for entry in branching.entries("real")
        ),
        f"{third} is given a verified fix, as a patch": _shows(
            branching.entries("real"), r"(?s)Fix, verified: .*\+ +if statically_known_true\(tokens\.shape\[0\] > 1024\)"
        ),
        f"{third} shows the slowdown as coming from {second}": _only(
            branching.entries("inherited"), rf"unbacked\*\*, from {second} · latency", unless="dynamic shapes"
        ),
    }


def _checked(pull: PublishedPull, conclusion: str, blocking: tuple[int, ...]) -> bool:
    record = read_record(pull.check_text)
    return pull.conclusion == conclusion and record is not None and record.blocking_prs == blocking


def _shows(entries: Sequence[str], pattern: str) -> bool:
    return any(re.search(pattern, entry) for entry in entries)


def _only(entries: Sequence[str], pattern: str, unless: str) -> bool:
    return len(entries) == 1 and bool(re.search(pattern, entries[0])) and not re.search(unless, entries[0])
