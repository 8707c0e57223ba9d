"""Moving about in report.html: its address, and its table."""

import re
from string import ascii_lowercase

import pytest
from playwright.sync_api import expect

from made_runs import crash, job, make_run
from report_pages import MIXED, cells, colleagues_tab, open_job

# All the text that is shown, what the controls hold, and how far down the window is.
VIEW = """() => [
  document.body.innerText,
  [...document.querySelectorAll("input, select")].map(control => control.value),
  Math.round(scrollY),
]"""
LONG = (
    *(crash(f"new_{word}", signature=word) for word in ascii_lowercase),
    *(crash(f"same_{n}") for n in range(30)),
    *(crash(f"old_{word}", signature=word, verdict="known") for word in ascii_lowercase),
)


def turn(page, list):
    page.locator(f'[data-part="page.{list}"] > .pager').get_by_text("Next").click()


def settled_view(page):
    """Return the view two frames from now, by when the address has any scroll that was made."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate(VIEW)


def test_every_step_comes_back_by_link_reload_back_and_forward(show, tmp_path):
    page = show(*LONG, old=make_run(tmp_path / "main", []))
    causes = page.locator("#causes .cause > summary")
    steps = [
        lambda: causes.nth(0).click(),
        lambda: page.locator(".cause[open]").get_by_text("Next").click(),
        lambda: causes.nth(1).click(),  # two are now open
        lambda: turn(page, "act"),
        lambda: turn(page, "added"),
        lambda: page.get_by_text("82 added").click(),  # it starts open
        lambda: page.get_by_text("Known failures").click(),
        lambda: turn(page, "known"),
        lambda: page.locator("#expected .cause > summary").first.click(),
        lambda: turn(page, "jobs"),
        lambda: page.fill("#search", "_"),
        lambda: page.select_option("#outcome", "CRASH"),
        lambda: turn(page, "jobs"),
        lambda: page.locator("#grid td button").first.click(),
    ]
    views = [settled_view(page)]
    links = {}
    for step in steps:
        step()
        views.append(settled_view(page))
        assert views[-1][:2] != views[-2][:2]
        links[page.url] = views[-1]
    assert len(links) == len(steps)
    with page.context.new_page() as other:
        for link, view in links.items():
            other.goto("about:blank")  # or else only the part after the # would change
            other.goto(link)
            assert other.evaluate(VIEW) == view
    page.reload()
    assert page.evaluate(VIEW) == views[-1]
    # Each step scrolled to its control first, so the earlier positions are not those in `views`.
    for view in reversed(views[:-1]):
        page.go_back()
        assert page.evaluate(VIEW)[:2] == view[:2]
    for view in views[1:]:
        page.go_forward()
        assert page.evaluate(VIEW)[:2] == view[:2]


def test_the_address_follows_scrolling_and_back_returns_there(show):
    page = show(*LONG)
    page.locator("#causes summary").first.click()
    page.locator("#plots").evaluate("plots => plots.scrollIntoView()")
    expect(page).to_have_url(re.compile("at=(plots|jobs)"))
    there = page.evaluate(VIEW)
    page.reload()
    assert page.evaluate(VIEW) == there
    page.evaluate("location.hash = 'search=same'")
    expect(page.locator("#search")).to_be_in_viewport()
    page.go_back()
    assert page.evaluate(VIEW) == there


def test_a_search_while_a_cause_is_open_leads_to_the_search_in_any_window(show):
    page = show(*LONG)
    page.locator("#causes summary").first.click()
    page.fill("#search", "old_q")
    with page.context.new_page() as phone:
        phone.set_viewport_size({"width": 360, "height": 500})
        phone.goto(page.url)
        expect(phone.locator("#search")).to_be_in_viewport()
        expect(phone.locator(".cause[open]")).to_have_count(1)
        assert cells(phone) == ["XFAIL"]


@pytest.mark.parametrize(("number", "first"), [("99", "76"), ("-1", "1"), ("x", "1")])
def test_a_page_that_a_list_lacks_gives_the_nearest(show, number, first):
    page = show(*LONG)
    page.evaluate(f"location.hash = 'page.jobs={number}&at=nowhere&y=x&open=nothing'")
    expect(page.locator("#grid output")).to_have_text(re.compile(f"^{first}\N{EN DASH}"))


def test_a_link_to_what_the_run_lacks_says_so(show):
    page = show(*MIXED)
    dialog = page.get_by_role("dialog")
    page.evaluate("location.hash = 'job=s::scan@npu'")
    expect(dialog).to_contain_text("This run has no job s::scan@npu")
    dialog.get_by_role("button", name="s::scan@xla-cpu").click()
    expect(dialog).to_contain_text("3, expected 18")
    page.evaluate("location.hash = 'cause=<b>gone'")
    expect(dialog).to_contain_text("This run has no cause <b>gone")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("cause="))


def test_the_tables_header_stays_and_next_returns_to_the_top(show):
    page = show(*(job(f"case_{n}") for n in range(60)))
    page.set_viewport_size({"width": 1280, "height": 400})
    page.locator("tbody tr").last.evaluate("row => row.scrollIntoView(false)")
    expect(page.locator("tbody tr").first).not_to_be_in_viewport()
    expect(page.locator("thead th").last).to_be_in_viewport(ratio=1)
    for button in ("Next", "Previous"):
        page.locator("#grid").get_by_role("button", name=button).click()
        expect(page.locator("tbody tr").first).to_be_in_viewport(ratio=1)
        expect(page.locator("#search")).to_be_in_viewport()


@pytest.mark.parametrize("targets", [2, 7, 14])
def test_a_cases_name_has_room_beside_any_number_of_targets(show, targets):
    name = "attention[dtype=bf16,heads=8,rows=128]"
    page = show(*(job(name, f"iree-cuda-{n}") for n in range(targets)))
    assert page.locator("tbody th").bounding_box()["height"] < 36  # two lines would be more
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def test_a_job_has_an_address(show):
    page = show(*MIXED, crash("odd[a=1,b=#&+ %]"))
    expect(open_job(page, "s::odd")).to_be_visible()
    with colleagues_tab(page) as other:
        expect(other.get_by_role("dialog")).to_contain_text("s::odd[a=1,b=#&+ %]@iree-cpu")
        other.reload()
        other.get_by_role("link", name="2 other jobs of this cause").click()
        expect(other.get_by_role("dialog")).to_be_hidden()
        expect(other.locator(".cause[open]")).to_contain_text("s::loop@iree-cpu")
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.go_forward()
    page.get_by_role("button", name="Close").click()
    expect(page).not_to_have_url(re.compile("job="))


def test_a_cause_has_an_address_even_on_a_later_page_of_a_closed_shelf(show):
    page = show(*(crash(word, signature=word, verdict="known") for word in ascii_lowercase))
    page.get_by_text("Known failures").click()
    page.locator("#expected").get_by_role("button", name="Next").click()
    page.locator(".cause summary", has_text="s::m@").click()
    name = page.locator(".cause[open]").get_attribute("data-part")
    for address in (page.url, f"{page.url.partition('#')[0]}#cause={name}"):
        with page.context.new_page() as other:
            other.goto(address)
            expect(other.locator(".cause[open]")).to_contain_text("s::m@iree-cpu")
            expect(other.locator(".cause[open] summary")).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".cause[open]")).to_have_count(0)


def test_the_controls_and_the_list_follow_the_address(show):
    page = show(*MIXED)
    page.locator("#search").press_sequentially("scan")
    page.select_option("#target", "xla-cpu")
    with colleagues_tab(page) as other:
        other.reload()
        assert cells(other) == ["MISMATCH"]
        expect(other.locator("#search")).to_have_value("scan")
    for search, count in (("scan", 2), ("", 8)):
        page.go_back()
        expect(page.locator("#search")).to_have_value(search)
        expect(page.locator("#target")).to_have_value("")
        assert len(cells(page)) == count
