import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.release.manual import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    found = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            title = "".join(part.content for part in heading.children)
            name = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{name}-{found[name]}" if found[name] else name
            found[name] += 1


def links(page):
    for token in (each for block in tokens(page) for each in block.children or [block]):
        yield from filter(None, (token.attrs.get("href"), token.attrs.get("src")))
        if token.type.startswith("html"):
            yield from re.findall(r'(?:href|src)="([^"]*)"', token.content)


def broken(page):
    for link in (link for link in map(urlsplit, links(page)) if not link.scheme):
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (link.fragment and unquote(link.fragment) not in anchors(target)):
            yield link.geturl()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_leads_somewhere(page):
    assert list(broken(page)) == []


def test_a_lost_file_picture_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text('# The `@bot`\n[1](#the-bot) [2](a.md#gone) [3](b.md) `[4](code.md)`\n\n<img src="c.png">\n')
    assert list(broken(page)) == ["a.md#gone", "b.md", "c.png"]


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", PAGES[0].read_text(), re.M)
    assert sorted(ROOT / name for name in listed) == PAGES[1:]
