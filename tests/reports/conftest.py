"""Headless Chromium, for the tests of report.html. Those of one file share a browser and a tab."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from farm.reports import html
from farm.runs.diff import diff_runs
from harness import require
from made_runs import make_run

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture(scope="module")
def tab(context):
    return context.new_page()


@pytest.fixture
def visit(tab):
    """Opens a report. Any other request, script error or breach of its policy fails the test."""
    opened, requests, errors = [], [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: errors.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(folder):
        opened.append((folder / "report.html").as_uri())
        tab.goto(opened[-1])
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(color_scheme="light")
    assert (set(requests), errors) == (set(opened), [])


@pytest.fixture
def show(visit, tmp_path):
    def show(*results, old=None, recent=(), **info):
        run = make_run(tmp_path, results, **info)
        page = html.render(run, old and diff_runs(old, run), [*recent])
        (tmp_path / "report.html").write_bytes(page.encode())
        return visit(tmp_path)

    return show
