"""The report page in real Chromium."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.reports.html_pages import HOSTILE, hostile, large
from tests.support.testbed import SCRIPTS

pytestmark = pytest.mark.testbed

# The rows of the heat map that have the colour of the most failures.
HOTTEST_ROWS = """() => {
    const canvas = document.getElementById("all");
    const hottest = getComputedStyle(canvas).getPropertyValue("--heat").trim().split(" ").pop();
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    const rows = new Set();
    for (let at = 0; at < pixels.length; at += 4) {
        const colour = pixels[at] << 16 | pixels[at + 1] << 8 | pixels[at + 2];
        if (colour === parseInt(hottest.slice(1), 16)) rows.add(Math.floor(at / 4 / canvas.width));
    }
    return [...rows];
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        if os.geteuid() or not shutil.which("apt-get"):
            pytest.skip("installing chromium needs root on Debian")
        (folder := tmp_path_factory.mktemp("chromium")).joinpath("log").mkdir()
        install = ["bash", "-c", ". ./lib.sh; need_debs chromium"]
        subprocess.run(install, cwd=SCRIPTS, env=os.environ | {"DIR": str(folder)}, check=True)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def large_page():
    return large()


@pytest.fixture
def opened(browser, tmp_path):
    """Every page must also load with no error, and ask for nothing but itself."""

    @contextmanager
    def open_page(html, width=1200, scheme="light"):
        (path := tmp_path / "report.html").write_text(html, "utf-8")
        size, requests, errors = {"width": width, "height": 900}, [], []
        page = browser.new_page(viewport=size, color_scheme=scheme, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.goto(path.as_uri())
        page.wait_for_selector("#heat[data-ready]")
        yield page
        page.close()
        assert (requests, errors) == ([path.as_uri()], [])

    return open_page


def first_cell(page, table):
    return page.locator(f"#{table} tbody td").first.inner_text()


def test_hostile_names_stay_text(opened):
    with opened(hostile()) as page:
        shown = HOSTILE.replace("\x1b", r"\x1b")
        assert page.inner_text(".sentence") == first_cell(page, "nodes") == shown
        assert page.evaluate("[window.hit, document.images.length]") == [None, 0]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_one_bad_node_in_20_000_can_be_seen_and_zoomed_to(opened, large_page, scheme):
    with opened(large_page, scheme=scheme) as page:
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(background[4:].split(",")[0]) > 128) == (scheme == "light")
        for shown in ("20,000 nodes", "200 nodes"):
            assert page.inner_text("#scale").startswith(shown)
            rows = page.evaluate(HOTTEST_ROWS)
            assert 3 <= len(rows) <= 4
            place = {"x": 700, "y": rows[1]}
            page.hover("#all", position=place)
            assert page.inner_text("#heat output").startswith("wn12345\n")
            page.click("#all", position=place)
        page.click("text=Zoom out")
        assert page.inner_text("#scale").startswith("20,000 nodes")


def test_tables_sort_filter_and_page(opened, large_page):
    with opened(large_page) as page:
        assert (first_cell(page, "nodes"), first_cell(page, "users")) == ("wn12345", "ann")
        for expected in ("wn00000", "wn19999"):
            page.click("#nodes th:has-text('Node') button")
            assert first_cell(page, "nodes") == expected
        page.click("#nodes >> text=Next")
        assert first_cell(page, "nodes") == "wn19984"
        page.fill("#nodes input", "WN0777")
        assert page.locator("#nodes tbody tr").count() == 10


def test_nothing_overflows_a_phone(opened):
    with opened(hostile(), width=360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
