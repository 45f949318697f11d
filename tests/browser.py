"""Real Chromium for the tests of any report.

from browser import chromium, visit  # noqa: F401

def test_it(visit):
    page = visit(html)  # a Playwright page; the test fails on any error or request in it
"""

import shutil

import cv2
import numpy as np
import pytest

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-3d-apis",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def seen(locator):
    """What is on the screen, as BGR."""
    return cv2.imdecode(np.frombuffer(locator.screenshot(), np.uint8), cv2.IMREAD_COLOR).astype(int)


def printed(page):
    """The text of each sheet of A4."""
    pdfium = pytest.importorskip("pypdfium2")
    return [
        each.get_textpage().get_text_bounded() for each in pdfium.PdfDocument(page.pdf(format="A4"))
    ]


def launched(driver):
    """The system's Chromium, or None if it is not installed."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    return path and driver.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with playwright.sync_playwright() as driver:
        if not (browser := launched(driver)):
            pytest.skip("Chromium is not on PATH")
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens HTML from a file, as a user does. Options are those of Playwright's `new_page`."""
    pages, problems = [], []

    def opened(html, *, width=1280, height=900, **options):
        path = tmp_path / f"page{len(pages)}.html"
        path.write_text(html, "utf-8")
        page = chromium.new_page(
            viewport={"width": width, "height": height}, offline=True, **options
        )
        pages.append(page)

        def requested(request):
            if request.url != path.as_uri() and not request.url.startswith("data:"):
                problems.append(f"request: {request.url}")

        page.on("request", requested)
        page.on("console", lambda message: problems.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: problems.append(f"error: {error}"))
        page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
        page.goto(path.as_uri(), timeout=120_000)
        return page

    yield opened
    for page in pages:
        page.close()
    assert problems == []
