"""The files of a failure's folder, as report.html shows them when its run is served."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from harness import COPY, DOUBLE
from report_pages import open_job

IR = "ir-stablehlo/1-fine.mlir"


@pytest.fixture(scope="module")
def run(module_project):
    module_project.tool("fine", f'echo "<b>said</b>"; {COPY}')
    module_project.tool("bad", "kill -ABRT $$")
    module_project.suite({"name": "a", **DOUBLE, "passes": [{"tool": "fine"}, {"tool": "bad"}]})
    return module_project.run()


@pytest.fixture(scope="module")
def site(run):
    handler = partial(SimpleHTTPRequestHandler, directory=run.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def dialog(browser, site):
    with browser.new_page() as page:
        page.goto(f"{site}/report.html")
        yield open_job(page, "s::a")


def test_each_file_says_what_it_is(dialog):
    kinds = dict(
        dialog.locator(".files a").evaluate_all(
            "all => all.map(a => [a.textContent, a.closest('dd').previousSibling.textContent])"
        )
    )
    assert kinds[IR] == "The IR after each pass step"
    assert kinds["ir-stablehlo/2-bad.log"] == "What each step printed"
    assert kinds["expected/0.npy"] == "The expected outputs"
    assert "Other files" not in kinds.values()


def test_text_is_shown_in_the_page_and_a_tensor_is_downloaded(dialog):
    page = dialog.page
    texts = {IR: "stablehlo.add", "ir-stablehlo/1-fine.log": "<b>said</b>", "repro.sh": "#!/bin/sh"}
    for name, text in texts.items():
        dialog.get_by_role("link", name=name).click()
        expect(dialog.locator(".file pre")).to_contain_text(text)
        page.go_back()
    page.go_forward()
    page.reload()
    expect(dialog.locator(".file pre")).to_contain_text("#!/bin/sh")
    dialog.get_by_role("link", name="Back to s::a").click()
    with page.expect_download() as download:
        dialog.get_by_role("link", name="inputs/0.npy").click()
    assert download.value.suggested_filename == "0.npy"


def test_a_file_that_is_huge_binary_or_gone_says_so(dialog, run):
    file = run.folder / run.only["dir"] / "failure.json"
    for content, words in ((b"line\n" * 300_000, "its first 1 MiB"), (b"ML\xefR\0", "not text")):
        file.write_bytes(content)
        dialog.get_by_role("link", name=file.name).click()
        expect(dialog.locator("p, span").get_by_text(words)).to_be_attached()
        dialog.page.go_back()
    file.unlink()
    dialog.get_by_role("link", name=file.name).click()
    expect(dialog).to_contain_text("could not be read: the server answered 404")


def test_an_address_cannot_ask_for_a_file_that_is_not_listed(dialog):
    dialog.page.evaluate("location.hash += '&file=../../run.json'")
    expect(dialog).to_contain_text("This run has no file ../../run.json")
