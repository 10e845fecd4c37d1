"""The pages in real Chromium."""

import shutil

import pytest

from drperf.bot.report.standalone import html_report
from drperf.perf.model.results import Results
from tests.bot.web.conftest import TOKEN

FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no chromium is on PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=FLAGS) as opened:
        yield opened


@pytest.fixture
def page(browser, site):
    """It fails the test on any script error, refusal by the content policy, or request to another host."""
    trouble = []

    def check(route):
        if route.request.url.startswith((f"{site.bot.server.url}/", "file:")):
            route.continue_()
        else:
            trouble.append(route.request.url)
            route.abort()

    with browser.new_context() as context:
        context.route("**/*", check)
        opened = context.new_page()
        opened.on("pageerror", trouble.append)
        opened.on(
            "console", lambda message: message.type != "error" or "401" in message.text or trouble.append(message)
        )
        yield opened
    assert trouble == []


def log_in(page, address):
    page.goto(address)
    page.get_by_label("Dashboard token").fill(TOKEN)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(address)


def cells(page):
    rows = page.locator("table[data-name=cells] tbody tr:visible").all_inner_texts()
    return [row.split()[:2] for row in rows]


def test_a_sorted_and_filtered_view_can_be_shared(page, site):
    log_in(page, f"{site.home}/pulls/{site.lower.number}")
    assert cells(page)[0] == ["encoder", "unbacked"]
    page.get_by_label("Filter rows").fill("backed enc")
    assert cells(page) == [["encoder", "backed"]]
    page.get_by_label("Filter rows").fill("encoder")
    page.get_by_role("button", name="Latency").dblclick()
    assert cells(page) == [["encoder", "backed"], ["encoder", "unbacked"]]
    page.goto(page.url)
    assert cells(page) == [["encoder", "backed"], ["encoder", "unbacked"]]
    page.get_by_role("button", name="Log out").click()
    assert page.goto(site.home).status == 401


def test_pages_fit_a_phone_and_follow_its_colours(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    log_in(page, site.home)
    for path in ("/compare", "/record", f"/pulls/{site.upper.number}", "/trunk"):
        page.goto(site.home + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.get_by_role("link", name="decoder").first.click()
    assert page.locator("svg.chart circle").nth(len(site.trunk) - 1).is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for scheme, dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
        assert (red < 128) == dark


def test_the_one_file_report_works_from_a_disk(page, site, tmp_path):
    results = Results.model_validate_json(site.get(f"/pulls/{site.lower.number}/results.json").content)
    (tmp_path / "report.html").write_text(html_report(results), encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    page.get_by_label("Filter rows").fill("encoder unbacked")
    assert cells(page) == [["encoder", "unbacked"]]
    page.locator("table[data-name=cells]").get_by_role("link").click()
    page.locator("details:target").get_by_text("+copy_(x)").wait_for()
