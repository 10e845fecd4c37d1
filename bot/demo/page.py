"""Shows the published comments and checks, as one HTML page and in the terminal."""

import re
from collections.abc import Mapping, Sequence
from difflib import unified_diff

from markdown_it import MarkdownIt
from markupsafe import Markup

from drperf.bot.demo.project import CHANGES, FILES, MODEL_PATH
from drperf.bot.demo.published import PublishedPull
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import render

_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}
_FOLDED = re.compile(r"^( *)(- )?<details><summary>([^\n]*)</summary>$.*?^\1(?(2)  )</details>$", re.S | re.M)


def render_page(stack: Sequence[PublishedPull], expectations: Mapping[str, bool]) -> str:
    pulls, source = [], FILES[MODEL_PATH]
    for pull, change in zip(stack, CHANGES, strict=True):
        before, source = source, change.applied_to(source)
        diff = "\n".join(list(unified_diff(before.splitlines(), source.splitlines(), n=1, lineterm=""))[2:])
        comments = [_html(comment) for comment in pull.comments]
        pulls.append({"pull": pull, "change": change, "diff": _highlight(diff, "diff"), "comments": comments})
    return render("demo/page.html", pulls=pulls, expectations=expectations, path=MODEL_PATH)


def print_published(screen: Screen, pull: PublishedPull) -> None:
    """Print a PR's check and comments. As on GitHub, a folded section shows only its heading."""
    screen.blank()
    screen.prose(f"━━ #{pull.number} {pull.title}", style="bold")
    style = "green" if pull.conclusion == "success" else "red"
    screen.prose(f"Check: {pull.conclusion or 'pending'} · {pull.check_title}", style=style)
    for comment in pull.comments:
        for token in _markdown().parse(_FOLDED.sub(r"\1\2▸ \3", comment)):
            if token.type == "fence":
                screen.verbatim(token.content.rstrip(), token.level + 2, "cyan")
            elif token.type == "html_block" and (heading := re.sub("<[^>]*>", "", token.content).strip()):
                screen.blank()
                screen.prose(f"▾ {heading}", 2, "bold")
            elif token.children:
                parts = (
                    "\n" if part.type == "softbreak" else part.content
                    for part in token.children
                    if part.type != "html_inline"
                )
                for line in "".join(parts).replace("\u200b", "").splitlines():
                    show = screen.verbatim if "drperf compare" in line else screen.prose
                    show(line, token.level + 1)


def _html(comment: str) -> Markup:
    # The fake GitHub is gone by the time the page is read, so its addresses lead nowhere.
    html = re.sub(r'<a href="[^"]*"', "<a", _markdown().render(comment))
    return Markup(re.sub(r"(?<= )#(\d+)\b", r'<a href="#pr-\1">#\1</a>', html))


def _markdown() -> MarkdownIt:
    return MarkdownIt("commonmark", {"breaks": True, "highlight": _highlight}).enable("table")


def _highlight(text: str, language: str, _attributes: str = "") -> str:
    if language != "diff":
        return ""
    return Markup("").join(
        Markup('<span class="{}">{}\n</span>').format(_DIFF_CLASSES.get(line[:1], "same"), line)
        for line in text.splitlines()
    )
