"""What report.html says, in headless Chromium."""

import json
import os
import re
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from farm.reports import html
from farm.reports.page import evidence
from farm.runs.history import PastRun
from farm.runs.results import GpuUse, Result, Timing
from farm_runners.protocol.actions import ERROR_MAP
from farm_runners.protocol.outcomes import FAILURES
from harness import DOUBLE
from made_runs import STARTED, compiled, crash, job, keep_log, make_run, many_jobs
from report_pages import MIXED, cells, open_job, painted

HOSTILE = "</script></title></svg><!--<script><img src=x onerror=document.title='ran'>\"'&lt;{data}"


def test_opens_with_the_conclusion_and_what_executed(show):
    page = show(*MIXED)
    expect(page.locator("h1")).to_have_text("3 jobs to act on")
    expect(page.locator("#executed li")).to_have_text(
        ["2 jobs executed on cpu: Test", "0 jobs executed on CUDA (2 planned, 1 only compiled)"]
    )
    expect(page.locator("#changes")).to_be_hidden()


def test_a_job_that_the_earlier_run_did_not_reach_was_not_broken(show, tmp_path):
    old = make_run(tmp_path / "main", [Result.missing("s::a@iree-cpu")], finished=False)
    expect(show(crash("a"), old=old).locator(".change")).to_contain_text("(was not run)")


def test_a_red_run_says_why_and_that_no_gpu_was_used(show, tmp_path):
    old = make_run(tmp_path / "main", [job("known")])
    fixed = job("fixed", verdict="fixed")
    page = show(crash("known", verdict="known"), crash("a"), crash("b"), fixed, old=old)
    expect(page.locator("#why")).to_have_text(
        "2 jobs failed unexpectedly; 1 job passed, though known to fail"
    )
    expect(page.locator("#executed li").last).to_have_text("0 jobs executed on a GPU")
    expect(page.locator("#changes")).not_to_contain_text("s::known")  # it is folded away
    software = job(
        "a", "iree-vulkan", device="vulkan: llvmpipe [software]", on_software_device=True
    )
    expect(show(software).locator("#executed")).to_contain_text("0 jobs executed on a GPU")
    real = job("a", "iree-vulkan", device="vulkan: A Card")
    expect(show(real).locator("#executed")).not_to_contain_text("0 jobs")


def test_only_a_pass_looks_like_one(show):
    look = "e => [getComputedStyle(e).color, getComputedStyle(e, '::before').content]"
    page = show(*MIXED)
    looks = {
        label: page.locator("#grid button", has_text=label).first.evaluate(look)
        for label in ("PASS", "COMPILED", "SKIPPED", "XFAIL", "CRASH")
    }
    colours, symbols = zip(*looks.values(), strict=True)
    assert len(set(colours)) == len(set(symbols)) == len(looks)
    assert show(job("a")).locator("h1").evaluate(look) == looks["PASS"]
    assert show(compiled("a")).locator("h1").evaluate(look) == looks["COMPILED"]


def test_an_unfinished_run_and_an_empty_shard(show):
    page = show(job("a"), Result.missing("s::b@iree-cpu"), finished=False, ended=None)
    expect(page.locator("h1")).to_have_text("No answer: the run did not finish")
    assert cells(page) == ["PASS", "NOT RUN"]
    # In a run that finished, a job without a result has been lost.
    expect(show(Result.missing("s::b@iree-cpu")).locator(".cause")).to_contain_text(["BROKEN"])
    expect(show().locator("#matches")).to_have_text("0 of 0 jobs")


def test_what_blocks_comes_first_and_then_what_changed(show, tmp_path):
    before = [job("a"), crash("b"), job("c"), job("gone"), crash("d", signature="earlier")]
    old = make_run(tmp_path / "main", before, versions={"jax": "0.9"})
    page = show(crash("a"), job("b"), compiled("c", "iree-cpu"), crash("d"), job("e"), old=old)
    expect(page.locator("h2:visible")).to_contain_text(
        ["Needs action: 2", "What changed since main"]
    )
    expect(page.locator("#versions")).to_have_text("jax 0.9 → 0.10.2")
    headings = ["newly failing", "failing differently", "fixed", "less tested", "added", "removed"]
    expect(page.locator("#changes summary")).to_have_text([f"1 {name}" for name in headings])
    expect(page.locator(".change").nth(1)).to_contain_text("(was crash at compile: earlier)")
    page.get_by_text("1 removed").click()
    expect(page.locator(".change").last).to_contain_text("s::gone@iree-cpu")
    page.locator("#changes").get_by_role("button", name="s::a@iree-cpu").click()
    expect(page.get_by_role("dialog")).to_contain_text("died of SIGABRT")


def test_failures_are_grouped_and_known_ones_folded(show):
    page = show(*MIXED, crash("f", verdict="flaky"), config={"allow_flaky": True})
    expect(page.locator("#causes h2")).to_have_text("Needs action: 3 jobs, 2 causes")
    expect(page.locator(".cause")).to_contain_text(["SIGABRT in iree-compile2 jobs", "wrong value"])
    expect(page.locator("#expected")).to_contain_text("Flaky, and allowed: 1 job")
    expect(page.locator("#expected")).not_to_contain_text("an old fault")
    page.get_by_text("Known failures").click()
    page.get_by_text("an old fault").click()
    expect(page.locator("#expected dd a")).to_have_attribute("href", "https://example.org/7")


def test_one_cause_is_one_group_with_a_short_command(show):
    tiles = (crash(f"t{n}", status="error", signature=f"cannot tile by {n}") for n in range(50))
    wrong = {"status": "mismatch", "stage": "compare", "signature": "output 0: wrong value"}
    page = show(*tiles, crash("a", **wrong), crash("a", "xla-cpu", **wrong), crash("b", **wrong))
    expect(page.locator(".cause")).to_contain_text(["50 jobs", "2 jobs of s::a", "s::b@iree-cpu"])
    page.locator(".cause summary").first.click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    assert re.fullmatch(r"farm run --failed \S+ --cause \w{8}", command)
    expect(page.get_by_role("button", name="Copy", exact=True)).to_be_visible()


def test_outcomes_stages_and_targets_are_searchable(show):
    page = show(*MIXED)
    for words, count in {"crash": 3, "mismatch": 1, "xfail": 1, "compare": 2, "xla-cpu": 2}.items():
        page.fill("#search", words)
        assert len(cells(page)) == count


def test_a_wrong_output_is_drawn(project, visit):
    tensor = "tensor<200x640xf32>"
    same = f"func.func @main(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}"
    spoilt = "def main(x):\n x[100:, 320:] += 0.5\n x[0, 0] = float('nan')\n return x"
    case = {"source": same, "inputs": ["200x640xf32=1"], "reference": {"source": spoilt}}
    project.suite({"name": "a", **DOUBLE, **case})
    page = visit(project.run().folder)
    page.locator(".cause summary").click()
    expect(page.locator(".cause")).to_contain_text(
        "output 0: 32,001 of 128,000 elements wrong, by up to 0.5, with NaN or infinity"
    )
    places = "cells => cells.map(cell => [cell.x.baseVal.value, cell.y.baseVal.value])"
    assert page.locator(".errors .nan").evaluate_all(places) == [[0, 0]]
    quarter = [[x, y] for y in range(16, 32) for x in range(32, 64)]
    assert page.locator(".errors .shade4").evaluate_all(places) == quarter


def keep_picture(run, dir):
    keep_log(run, dir, b"")
    picture = {"name": "output 0", "shape": [6], "wrong": 5, "largest": 3.0, "rows": [".1234!"]}
    (run / dir / f"0{ERROR_MAP}").write_text(json.dumps(picture))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_pictures_key_shows_the_shades_that_are_drawn(show, tmp_path, scheme):
    keep_picture(tmp_path, "failures/a")
    page = show(crash("a", dir="failures/a"))
    page.emulate_media(color_scheme=scheme)
    dialog = open_job(page, "s::a")
    sizes = ["up to 0.003", "0.003 to 0.03", "0.03 to 0.3", "0.3 to 3"]
    expect(dialog.locator(".legend li")).to_have_text(
        ["right", *(f"off by {size}" for size in sizes), "NaN or infinity"]
    )
    drawn = painted(dialog.locator(".errors rect"))
    assert painted(dialog.locator(".legend rect")) == drawn
    assert len(set(drawn)) == 5
    expect(dialog).not_to_contain_text("darker")


def test_a_known_failure_gives_its_reason_wherever_it_is_listed(show, tmp_path):
    old = make_run(tmp_path / "main", [job("a")])
    a = crash("a", verdict="known", reason="tiling, https://example.org/7")
    b = crash("b", verdict="known", reason="padding")
    page = show(a, b, old=old)
    page.get_by_text("Known failures").click()
    page.get_by_text("1 newly failing").click()
    reasons = ["Known: tiling", "Known: padding"]
    for place in ("tbody", ".cause summary"):
        expect(page.locator(f"{place} .note")).to_contain_text(reasons)
    expect(page.locator(".change .note")).to_contain_text(reasons[:1])
    expect(page.locator("tbody a")).to_have_attribute("href", "https://example.org/7")


def test_a_weak_pass_is_marked(show):
    page = show(job("sound"), job("zeros", weak=("zeros would pass for output 0",)))
    assert cells(page) == ["PASS", "PASS weak"]
    expect(page.locator("tbody tr").last).to_contain_text("Weak: zeros would pass for output 0")
    expect(page.locator("header")).to_contain_text("1 job passed a weak test")
    page.select_option("#outcome", "weak pass")
    assert cells(page) == ["PASS weak"]
    page.select_option("#outcome", "all")
    page.fill("#search", "weak")
    assert cells(page) == ["PASS weak"]


def test_jobs_that_a_stopped_run_did_not_reach_are_not_broken(project, visit):
    project.tool("bad", "kill -ABRT $$")
    project.suite(*({"name": name, **DOUBLE, "passes": [{"tool": "bad"}]} for name in "abc"))
    page = visit(project.run("-x", "-j", "1").folder)
    assert sorted(cells(page)) == ["CRASH", "NOT RUN", "NOT RUN"]
    expect(page.locator("#tally li")).to_have_text(["1 CRASH", "2 NOT RUN"])
    expect(page.locator("#causes h2")).to_have_text("Needs action: 1 job, 1 cause")
    expect(page.locator("#unreached pre")).to_have_text("farm run --resume run1")
    expect(page.locator("#outcomes title")).to_contain_text("1 unexpected, 2 not run")
    page.fill("#search", "broken")
    assert cells(page) == []


def test_filter_and_search(show):
    page = show(*MIXED)
    expect(page.locator("tbody th")).to_contain_text(["s::loop", "s::scan", "s::add", "s::old"])
    page.select_option("#outcome", "needs action")
    assert cells(page) == ["CRASH", "CRASH", "MISMATCH"]
    page.select_option("#target", "xla-cpu")
    assert cells(page) == ["MISMATCH"]
    page.select_option("#target", "all")
    page.select_option("#outcome", "COMPILED")
    assert cells(page) == ["COMPILED"]
    page.select_option("#outcome", "all")
    for words, found in {"EXPECTED 18": ["MISMATCH"], "sigabrt loop": ["CRASH"], ".*": []}.items():
        page.fill("#search", words)
        assert cells(page) == found
    expect(page.locator("#matches")).to_have_text("0 of 8 jobs")


def test_a_real_failure_has_its_log_folder_and_command(project, visit):
    project.tool("fine", 'echo "an earlier step"; for last; do :; done; cp "$1" "$last"')
    project.tool("bad", 'echo "its last words"; kill -ABRT $$')
    passes = [{"tool": tool, "args": ["-x"]} for tool in ("fine", "bad")]
    project.suite({"name": "a", **DOUBLE, "passes": passes})
    done = project.run()
    page = visit(done.folder)
    page.locator(".cause summary").click()
    expect(page.locator(".cause pre").last).to_have_text("its last words")
    links = page.locator(".cause a").evaluate_all("links => links.map(link => link.href)")
    folder = done.folder / done.only["dir"]
    files = {path.as_uri() for path in folder.rglob("*") if path.is_file()}
    assert set(links) == {f"{folder.as_uri()}/", *files}
    assert (folder / "report.md").as_uri() in files
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == done.only["rerun"]


def test_a_job_opens_and_closes_by_keyboard(show):
    page = show(*MIXED)
    page.focus("#target")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("s::loop@iree-cpu")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#grid button").first).to_be_focused()


def test_logs_that_are_long_pruned_or_without_steps(show, tmp_path):
    keep_log(tmp_path, "failures/long", b"first\n" + b"x" * 10**6 + b"\nlast")
    keep_log(tmp_path, "failures/broken", b"the reference raised", step="reference")
    (tmp_path / "failures/broken/steps.json").unlink()
    page = show(*(crash(name, dir=f"failures/{name}") for name in ("long", "pruned", "broken")))
    log = open_job(page, "s::long").locator("pre").last.text_content()
    assert (log[:5], log[-4:]) == ("first", "last")
    assert "bytes left out" in log and len(log) < 20_000
    page.keyboard.press("Escape")
    expect(open_job(page, "s::pruned")).to_contain_text("failures/pruned is no longer kept")
    page.keyboard.press("Escape")
    expect(open_job(page, "s::broken")).to_contain_text("the reference raised")


def test_logs_share_a_budget_and_a_rare_cause_keeps_its_own(show, tmp_path):
    common = [crash(f"c{n}", dir=f"failures/{n}") for n in range(400)]
    for result in common:
        keep_log(tmp_path, result.dir, result.id.encode() * 1000)
    keep_log(tmp_path, "failures/rare", b"the rare log")
    page = show(*common, crash("rare", signature="other", dir="failures/rare"))
    assert (tmp_path / "report.html").stat().st_size < evidence.ALL_BYTES + 200_000
    page.fill("#search", "rare")
    expect(open_job(page, "s::rare")).to_contain_text("the rare log")
    page.keyboard.press("Escape")
    page.fill("#search", "c399")
    expect(open_job(page, "s::c399")).to_contain_text("compile.log is left out of this page")


@pytest.mark.quick
def test_no_file_from_outside_the_run_is_embedded(tmp_path):
    keep_log(tmp_path, "outside", b"private words")
    dirs = ["../outside", str(tmp_path / "outside"), "linked"]
    run = make_run(tmp_path / "run", [crash(str(n), dir=dir) for n, dir in enumerate(dirs)])
    os.symlink(tmp_path / "outside", run.path / "linked")
    assert "private words" not in html.render(run, None, [])


@pytest.mark.quick
def test_a_picture_that_cannot_be_read_does_not_stop_the_report(tmp_path):
    run = make_run(tmp_path / "run", [crash("damaged", dir="failures/damaged")])
    keep_log(run.path, "failures/damaged", b"the log is still shown")
    os.symlink("gone", run.path / "failures/damaged" / ERROR_MAP)
    assert "the log is still shown" in html.render(run, None, [])


def test_hostile_text_is_shown_as_text(show, tmp_path):
    text, shown = f"{HOSTILE}\0\udc80\x1b", rf"{HOSTILE}\x00\udc80\x1b"
    keep_log(tmp_path, "javascript:a#b", HOSTILE.encode() + b"\0\xff")
    fields = dict.fromkeys(["signature", "message", "reason", "rerun", "device", "arch"], text)
    gpu = GpuUse(text, text, 1 << 30, "process", ())
    result = crash(HOSTILE, HOSTILE, dir="javascript:a#b", gpu=gpu, **fields)
    old = make_run(tmp_path / "<i>old", [crash(f"gone{HOSTILE}", signature=text)])
    recent = [PastRun(Path("<img src=x>"), STARTED, {text: 1})]
    info = {"command": [HOSTILE], "profile": HOSTILE, "versions": {HOSTILE: HOSTILE}}
    page = show(result, old=old, recent=recent, devices=[HOSTILE], **info)

    page.get_by_text("1 removed").click()
    expect(page.locator(".change").last).to_contain_text(shown)
    for place in ("#executed", "#causes"):
        expect(page.locator(place)).to_contain_text(shown)
    for place in ("#versions", "thead", "tbody", "#target", "#slowest", "#memory", "#about"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    page.locator("#grid button").click()
    expect(page.locator("dialog pre")).to_have_text([shown, shown, rf"{HOSTILE}\x00\xff"])
    expect(page.locator("dialog a").first).to_have_attribute("href", "./javascript%3Aa%23b/")
    assert page.locator("img, i").count() == 0
    assert page.locator("script").count() == 2
    assert page.title().startswith("1 job to act on")


def test_markup_in_a_signature_or_a_note_stays_text(show):
    text = "expected <b>f32</b> &amp; got <<path>>"
    page = show(crash("a", signature=text, reason=text), job("b", weak=(text,)))
    for place in (".cause summary", "#caveats", "tbody tr:first-child", "tbody tr:last-child"):
        expect(page.locator(place)).to_contain_text(text)
    expect(open_job(page, "s::a").locator(".top")).to_contain_text(f"at compile: {text}")
    assert page.locator("b").count() == 0


@pytest.mark.quick
def test_the_policy_stops_a_script_that_got_in(context, tmp_path):
    report = html.render(make_run(tmp_path, [job("a")]), None, [])
    file = tmp_path / "report.html"
    file.write_text(report.replace("<main>", "<main><script>document.title = 'ran'</script>"))
    with context.new_page() as page:
        page.goto(file.as_uri())
        assert page.title().startswith("Nothing to act on")
        assert cells(page) == ["PASS"]


def test_plots(show):
    steps = (Timing("a", "compile", 0, 3), Timing("b", "execute", 3, 1))
    gpu = GpuUse("GPU-0", "Test", 3 << 29, "device", ())
    recent = [PastRun(Path("monday"), STARTED - timedelta(1), {"PASS": 5, "COMPILED": 2})]
    page = show(crash("quick"), job("slow", seconds=4, steps=steps, gpu=gpu), recent=recent)
    expect(page.locator("#outcomes title")).to_contain_text(
        ["monday: 2 only compiled, 5 pass", "1 unexpected, 1 pass"]
    )
    expect(page.locator("#stages title")).to_contain_text(["compile: 3.00 s", "execute: 1.00 s"])
    widths = [bar.bounding_box()["width"] for bar in page.locator("#slowest rect").all()]
    assert widths[0] == pytest.approx(8 * widths[1], rel=0.01)
    expect(page.locator("#memory title")).to_have_text("whole device: s::slow@iree-cpu: 1.5 GiB")


def test_absent_gpu_memory_is_not_drawn_as_zero(show):
    expect(show(job("a")).locator("#memory")).to_contain_text("No data: no job")
    page = show(job("a", gpu=GpuUse("GPU-0", None, None, None, None)))
    expect(page.locator("#memory")).to_contain_text("could not be measured")


CLIPPED = """[...document.querySelectorAll("main *")].filter(e => {
  const [own, room] = [e, e.closest("figure") ?? document.body].map(x => x.getBoundingClientRect());
  return e.scrollWidth > e.clientWidth + 1 && e.clientWidth || own.right > room.right;
}).map(e => e.textContent)"""
LOOKS = """all => all.map(e =>
  [e.textContent, getComputedStyle(e, "::before").content, parseFloat(getComputedStyle(e).fontSize)]
)"""
VERDICTS = [crash(verdict, verdict=verdict) for verdict in ("changed", "fixed", "flaky")]
VERDICTS.append(crash("broken", status="broken", verdict="none"))


def test_fits_a_phone_and_tells_outcomes_apart_without_colour(show, tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    page = show(*MIXED, crash("long" * 50, signature="word" * 100))
    page.locator(".cause summary").last.click()
    width = page.evaluate("document.documentElement.scrollWidth")
    clipped = page.evaluate(CLIPPED)
    page = show(*(crash(status, status=status) for status in FAILURES), *VERDICTS, *MIXED[:5])
    looks = page.locator("#grid button").evaluate_all(LOOKS)
    assert (width, clipped) == (360, [])
    assert len({symbol for _, symbol, _ in looks}) == len({label for label, *_ in looks}) == 13
    assert min(size for *_, size in looks) > 11


def test_twenty_thousand_jobs_keep_the_document_small(show, tmp_path):
    page = show(*many_jobs(20_000), old=make_run(tmp_path / "old", []))
    assert (tmp_path / "report.html").stat().st_size < 3 << 20
    expect(page.locator("#matches")).to_have_text("20,000 of 20,000 jobs")
    page.locator("#grid").get_by_role("button", name="Next").click()
    expect(page.locator("#grid output")).to_have_text("26\N{EN DASH}50 of 5,000")
    assert page.locator("*").count() < 2000
    page.fill("#search", "case_4999[")
    assert cells(page) == ["PASS"] * 4
