"""Debian's Chromium under Playwright, which install.sh keeps apart from the project's own packages."""

import importlib
import shutil
import sys
from contextlib import contextmanager

from tests.harness import TOOLS

sys.path.append(str(TOOLS / "console"))
playwright = importlib.import_module("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

# No name resolves, so the browser can reach nothing but the loopback address.
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*OFFLINE, "--no-proxy-server"]
        )


def watched_page(browser, **options):
    """A page in a new profile. Its `problems` are the errors and warnings in its console."""
    page = browser.new_context(viewport={"width": 1440, "height": 900}, **options).new_page()
    page.problems = []
    page.on("console", lambda line: line.type in ("error", "warning") and page.problems.append(line.text))
    page.on("pageerror", lambda error: page.problems.append(f"{error} {error.stack}"))
    return page
