"""The machine's own Chromium, driven by Playwright."""

import shutil

import pytest

from kedro_steelcap.lineage.page import render
from tests.stores.conftest import require

PROGRAMS = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
]


# Not for the session: Playwright's event loop would stay on in other folders' tests.
@pytest.fixture(scope="module")
def browser():
    program = require(next(filter(None, map(shutil.which, PROGRAMS)), None), "Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def screen():
    return {"viewport": {"width": 1280, "height": 720}}


@pytest.fixture
def open_file(browser, screen):
    """Opens a page, which must ask for nothing else and report no error."""
    page = browser.new_page(**screen, offline=True)
    opened, requested, problems = [], [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: problems.append(str(error)))
    # What the content security policy blocks is reported here.
    page.on("console", lambda message: problems.append(message.text))

    def open_(file):
        opened.append(file.as_uri())
        page.goto(file.as_uri())
        return page

    yield open_
    page.close()
    assert problems == []
    assert set(requested) == set(opened)


@pytest.fixture
def show(open_file, tmp_path):
    def show_(graph):
        file = tmp_path / "lineage.html"
        file.write_text(render(graph), encoding="utf-8")
        return open_file(file)

    return show_
