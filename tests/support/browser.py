"""Headless Chromium, with a record of each console error and each request that leaves a page."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_CHROMIUM_FLAGS = (
    "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@contextmanager
def open_browser_tab(width=1300, height=900):
    """Yield a tab and the list of its console errors, page errors, dialogs and external requests."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=[f"--{flag}" for flag in _CHROMIUM_FLAGS.split()]
        )
        tab, errors = browser.new_page(viewport={"width": width, "height": height}), []

        def record_request(request):
            if not (
                request.url.startswith(("blob:", "data:"))
                or (request.is_navigation_request() and "file:" in request.url)
            ):
                errors.append(f"request: {request.url}")

        tab.route("http*://**", lambda route: route.abort())
        tab.on("request", record_request)
        tab.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        tab.on("pageerror", lambda error: errors.append(str(error)))
        tab.on("dialog", lambda dialog: (errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        yield tab, errors
        browser.close()


def open_report(tab, path, drawn="all"):
    """Open a report, and wait for all its figures; or with `drawn="map"`, for the interactive map."""
    tab.goto(path.as_uri())
    tab.wait_for_selector("body[data-drawn=all]" if drawn == "all" else "body[data-drawn]", timeout=150_000)


def download_file(tab, button):
    """Click the locator `button`, and return the bytes of the file that the page saves."""
    with tab.expect_download(timeout=150_000) as download:
        button.click()
    return download.value.path().read_bytes()
