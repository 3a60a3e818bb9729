"""What a reader does in the console."""

from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@contextmanager
def tab(browser, address):
    """Fails if a script does, if the page's policy blocks anything, or if anything is fetched from elsewhere."""
    trouble = []
    with browser.new_context(base_url=address, viewport={"width": 1440, "height": 860}) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("console", lambda note: "Failed to load resource" in note.text or trouble.append(note.text))
        page.on("request", lambda request: request.url.startswith(address) or trouble.append(request.url))
        yield page
    assert [note for note in trouble if "[DOM]" not in str(note)] == []


def visit(page, name, /, **parameters):
    page.goto(f"/#/{name}?{urlencode(parameters)}")
    expect(page.locator(f"nav a[href='#/{name}']")).to_have_attribute("aria-current", "page")
    expect(page.locator(".waiting")).to_have_count(0)


def sign_in(page, token):
    page.get_by_label("Token", exact=True).fill(token["token"])
    page.keyboard.press("Enter")
