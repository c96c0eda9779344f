import pytest

from tests.interop.console.browser import chromium, watched_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = watched_page(browser)
    yield page
    page.context.close()
