"""Headless Chromium for tests, driven through Playwright.

    @pytest.mark.browser
    def test_something(open_page):
        page = open_page(path_or_loopback_url)
        page.get_by_text("Play").click()

The test fails if a page throws, or asks for anything that is neither a file nor on loopback.
"""

import os
import shutil
from urllib.parse import urlsplit

import pytest

from tests.support.oracle import require

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
_PATIENCE_MS = 120_000
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _is_local(url):
    parts = urlsplit(url)
    return parts.scheme in ("file", "data", "blob") or parts.hostname in ("127.0.0.1", "localhost")


@pytest.fixture(scope="module")
def chromium():
    playwright = require("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """`open_page(where, size=LAPTOP)`. `strict=False` forgives a page that is not ours."""
    pages, faults = [], []

    def visit(where, size=LAPTOP, strict=True, **options):
        page = chromium.new_page(viewport=size, **options)
        pages.append(page)
        page.set_default_timeout(_PATIENCE_MS)
        found = faults if strict else []

        def refuse(route):
            found.append(f"the page asked for {route.request.url}")
            route.abort()

        def check(message):
            if "Content Security Policy" in message.text:
                found.append(message.text)

        page.route(lambda url: not _is_local(url), refuse)
        page.on("pageerror", lambda error: found.append(f"the page threw {error}"))
        page.on("console", check)
        page.goto(where if isinstance(where, str) else where.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def fits_its_width(page):
    """Whether the page needs no sideways scrolling."""
    return page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
