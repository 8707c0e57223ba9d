"""What the tests of report.html share: a small run, and ways to read its page."""

from contextlib import contextmanager

from made_runs import compiled, crash, job, skipped

MIXED = (
    job("add"),
    job("add", "xla-cpu"),
    compiled("add"),
    skipped("add"),
    crash("old", verdict="known", signature="an old fault", reason="see https://example.org/7."),
    crash("loop"),
    crash("scan"),
    crash("scan", "xla-cpu", status="mismatch", signature="wrong value", message="3, expected 18"),
)


def cells(page):
    return page.locator("#grid td button").all_text_contents()


def open_job(page, id):
    page.locator("#grid").get_by_role("button", name=id).click()
    return page.get_by_role("dialog")


def painted(shapes):
    paint = "all => all.map(e => `${getComputedStyle(e).fill} ${getComputedStyle(e).fillOpacity}`)"
    return shapes.evaluate_all(paint)


@contextmanager
def colleagues_tab(page):
    with page.context.new_page() as other:
        other.goto(page.url)
        yield other
