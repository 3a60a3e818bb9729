import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from factmill.testing import Harness
from tests.console.browsing import tab
from tests.serving import served
from tests.support import sample

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# Playwright keeps an event loop running in this thread, which other modules' tests could not live with.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=_QUIET) as browser:
        yield browser


@pytest.fixture(scope="module")
def site():
    with Harness() as harness, served(harness.mill) as address:
        harness.send(*sample("week.jsonl"))
        yield harness.mill, address


@pytest.fixture
def page(browser, site):
    with tab(browser, site[1]) as page:
        yield page


@pytest.fixture
def own(site, page):
    """A scope of the test's own, chosen in the console."""
    harness = Harness(site[0])
    page.goto("/")
    expect(page.get_by_label("Scope")).to_have_value("default")
    page.get_by_label("Scope").fill(harness.scope)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing in this scope yet")).to_be_visible()
    return harness


@pytest.fixture
def scoped(site):
    """A scope of the test's own, which the test names in the address."""
    return Harness(site[0])
