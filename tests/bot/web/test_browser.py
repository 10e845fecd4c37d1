"""The pages in real Chromium."""

import shutil
from urllib.parse import parse_qs, urlsplit

import pytest

from drperf.bot.report.standalone import html_report
from drperf.perf.model.results import Results
from tests.bot.web.conftest import TOKEN, links

FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)
# Returns what lies off screen or in a box that scrolls sideways, and the flags that are split.
MISPLACED = """() => {
  const width = document.documentElement.clientWidth, found = [];
  for (const element of document.querySelectorAll("html, body *")) {
    const box = element.getBoundingClientRect();
    const scrolls = element.matches("html, pre, .scroll") && element.scrollWidth > element.clientWidth;
    if (scrolls || (box.width && (box.left < 0 || box.right > width + 0.5))) found.push(element.outerHTML.slice(0, 99));
  }
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    if (text.parentElement.closest("pre:not(.command)")) continue;
    for (const flag of text.data.matchAll(/--[a-z][\\w-]*/g)) {
      const range = new Range();
      range.setStart(text, flag.index);
      range.setEnd(text, flag.index + flag[0].length);
      if (new Set([...range.getClientRects()].map((line) => line.top)).size > 1) found.push(flag[0]);
    }
  }
  return found;
}"""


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


def misplaced(page):
    """What does not fit with every fold open, once the page's script has had time to lay its tables out again."""
    page.evaluate("document.querySelectorAll('details').forEach((fold) => { fold.open = true; })")
    for _ in range(50):
        if not (found := page.evaluate(MISPLACED)):
            break
        page.wait_for_timeout(100)
    return found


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


def test_forms_and_links_keep_the_filter_and_the_sort(page, watched):
    log_in(page, f"{watched.home}/trunk")
    page.get_by_label("Filter rows").fill("re")
    page.get_by_role("button", name="Cell").click()
    shown = cells(page)
    assert [name for name, _ in shown] == ["resized", "resized", "recent"]
    page.get_by_label("Runner class").select_option(label="h100")
    with page.expect_navigation():
        page.get_by_role("button", name="Show").click()
    for link in ("recent", "Zoom in", "All cells"):
        with page.expect_navigation():
            page.get_by_role("link", name=link).click()
    assert cells(page) == shown and parse_qs(urlsplit(page.url).query)["runner"] == [watched.h100]


def test_every_kind_of_page_fits_a_phone(page, site, watched, reviewed, compiled, tmp_path):
    """The code and the logs on these pages come from real compiles."""

    def first_link(project, path, part):
        return next(link for link in links(project.get(path)) if part in link)

    (report := tmp_path / "report.html").write_text(html_report(compiled.results), encoding="utf-8")
    guilty, innocent, broken = (f"/pulls/{p.number}" for p in (reviewed.guilty, reviewed.innocent, reviewed.broken))
    expected = {
        f"{watched.home}/trunk?runner=h100": "Culprit",
        first_link(watched, "/trunk?runner=h100", "cell=ranged"): "Side by side",
        first_link(watched, "/trunk", "cell=crashes"): compiled.fault.log.split()[-1],
        f"{watched.home}/compare": "By model",
        reviewed.home: "blocked",
        reviewed.home + innocent: "--modes",
        reviewed.home + broken: "--use-the-old-compiler",
        first_link(reviewed, guilty, "/cells/"): "+extern_kernels.addmm(",
        first_link(reviewed, broken, "/cells/"): compiled.fault.log.split()[-1],
        f"{reviewed.home}/queue?state=done": "a push",
        f"{reviewed.home}/waivers": "lapsed",
        f"{reviewed.home}/record": "Still stands",
        f"{site.home}/quarantine": "the allocator",
        report.as_uri(): "+extern_kernels.addmm(",
    }
    log_in(page, watched.home)
    for address, words in expected.items():
        page.goto(address)
        for width in (390, 360):
            page.set_viewport_size({"width": width, "height": 740})
            assert misplaced(page) == [], (address, width)
        assert words in page.locator("main").inner_text(), address


def test_a_table_is_stacked_only_while_it_is_too_wide(page, watched):
    log_in(page, f"{watched.home}/trunk")
    assert page.locator("table.stacked").count() == 0
    page.set_viewport_size({"width": 360, "height": 740})
    creep = page.locator("table.stacked td[data-label=Creep]:visible")
    assert creep.inner_text().endswith("% slower")
    page.set_viewport_size({"width": 1280, "height": 740})
    page.locator("table.stacked").wait_for(state="detached")


def test_pages_follow_the_browsers_colours(page, site):
    log_in(page, site.home)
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
