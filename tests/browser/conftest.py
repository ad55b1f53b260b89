import os
import shutil

import pytest

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
PATIENCE = 120_000  # milliseconds


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs one of these on PATH: {', '.join(BROWSERS)}")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=OFFLINE) as browser:
        yield browser


@pytest.fixture
def page(browser, tmp_path):
    with browser.new_page(viewport={"width": 1280, "height": 1000}) as page:
        page.set_default_timeout(PATIENCE)
        yield page
        page.screenshot(path=tmp_path / "last.png")
