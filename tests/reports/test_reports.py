"""junit.xml, summary.md, trace.json, and what is printed for GitHub Actions."""

import json
from collections import defaultdict
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from farm.reports import console, github, junit, markdown, trace
from farm.runs.diff import diff_runs
from farm.runs.folder import Run
from farm.runs.results import Result, Timing
from harness import DOUBLE
from made_runs import compiled, crash, job, make_run, skipped

pytestmark = pytest.mark.quick

AWKWARD = ["\0", "\x1b[31m", "\udc80", "\uffff", "\r", "\n", "\n\n", "]]>", "<b>", "&", "`", "```"]
AWKWARD += ["# ", "[a](b)", "*a*", "::error::", "##[error]", "%0A", " ", "\u2028"]
any_text = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), min_size=1).map("".join)


@pytest.fixture(scope="module")
def run_of(tmp_path_factory):
    """A run that is not written down, for the reports that read no file."""
    empty = make_run(tmp_path_factory.mktemp("run"), [])
    return lambda *results, **info: Run(empty.path, empty.info.model_copy(update=info), [*results])


def saying(text):
    return crash(text, suite=text, signature=text, message=text, device=text, rerun=text)


JUNIT = [
    (job("passes"), None),
    (compiled("compiled"), "skipped"),
    (compiled("has_a_later_entry", verdict="none", reason="why"), "skipped"),
    (skipped("skipped"), "skipped"),
    (crash("broken", status="broken", verdict="none"), "error"),
    (Result.missing("s::missing@iree-cpu"), "error"),
    (crash("flaky", verdict="flaky"), "failure"),
    (crash("known", verdict="known", reason="why"), "skipped"),
    (crash("changed", verdict="changed", reason="why"), "failure"),
    (job("fixed", verdict="fixed", reason="why"), "failure"),
    (compiled("fixed_at_compile", verdict="fixed", reason="why"), "failure"),
    *((crash(s, status=s), "failure") for s in ("mismatch", "error", "crash", "timeout", "oom")),
]


@pytest.mark.parametrize(("result", "element"), JUNIT, ids=[result.case for result, _ in JUNIT])
def test_junit_maps_each_verdict(run_of, result, element):
    (case,) = ElementTree.fromstring(junit.render(run_of(result))).iter("testcase")
    assert (case.get("classname"), case.get("name")) == ("s", result.id)
    assert [child.tag for child in case] == ([element] if element else [])


def test_junit_counts_by_suite_and_in_all(run_of):
    run = run_of(*(result for result, _ in JUNIT), job("a", suite="other"))
    root = ElementTree.fromstring(junit.render(run))
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["17", "9", "2"]
    assert set(root.attrib) == {"name", "time", "tests", "failures", "errors"}
    assert [suite.get("skipped") for suite in root] == ["4", "0"]
    assert {suite.get("name"): suite.get("tests") for suite in root} == {"s": "16", "other": "1"}


def test_junit_explains_a_failure_and_a_known_one(run_of):
    new, known = crash("a", dir="failures/a"), crash("b", verdict="known", reason="issue 7")
    root = ElementTree.fromstring(junit.render(run_of(new, known)))
    failure = root.find(".//failure")
    assert failure.get("message") == "CRASH: crash at compile: SIGABRT in iree-compile"
    assert failure.text.splitlines() == [new.message, new.dir, new.rerun]
    assert root.find(".//skipped").get("message") == "XFAIL: issue 7"


@given(any_text)
def test_junit_parses_whatever_was_printed(run_of, text):
    run = run_of(saying(text), crash("k", verdict="known", reason=text))
    root = ElementTree.fromstring(junit.render(run).encode())
    assert [child.tag for case in root.iter("testcase") for child in case] == ["failure", "skipped"]


def test_summary_opens_with_the_conclusion_and_what_executed(run_of):
    lines = markdown.render(run_of(job("a"), compiled("a")), None).splitlines()
    assert [line for line in lines if line] == [
        "## ✅ Nothing to act on",
        "- `1 job executed on cpu: Test`",
        "- `0 jobs executed on CUDA (1 planned, 1 only compiled)`",
        "2 jobs: 1 pass, 1 compiled.",
    ]


def test_summary_tells_what_changed_and_groups_by_cause(run_of):
    old = run_of(job("a"), job("b"), crash("c"), versions={"jax": "0.9"})
    new = run_of(crash("a"), crash("b"), job("c"))
    summary = markdown.render(new, diff_runs(old, new))
    assert summary.startswith("## ❌ 2 jobs to act on")
    assert "2 newly failing, 1 fixed." in summary
    assert "`jax`: `0.9` → `0.10.2`" in summary
    assert summary.count("###") == 1
    assert "- `s::a@iree-cpu`\n- `s::b@iree-cpu`" in summary


def test_summary_of_thousands_of_causes_fits_and_says_that_it_was_cut(run_of):
    run = run_of(*(crash(f"c{n}", signature=f"é{n}", message="漢" * 900) for n in range(3000)))
    summary = markdown.render(run, None)
    assert markdown.LARGEST_BYTES / 2 < len(summary.encode()) <= markdown.LARGEST_BYTES
    assert summary.startswith("## ❌ 3,000 jobs to act on")
    assert summary.endswith("```\n\nThere is more than fits here: see `report.html`.\n")


def test_one_huge_cause_does_not_empty_the_summary(run_of):
    huge = crash("a" * 99_000, signature="x" * 99_000, message="y" * 99_000, rerun=None)
    assert "s::small@iree-cpu" in markdown.render(run_of(huge, crash("small")), None)


@given(any_text)
def test_text_does_not_change_the_summarys_structure(run_of, text):
    def structure(text):
        old, new = run_of(versions={text: text}), run_of(saying(text), versions={})
        blocks = MarkdownIt().parse(markdown.render(new, diff_runs(old, new)).encode().decode())
        inline = {token.type for block in blocks for token in block.children or []}
        return [block.type for block in blocks], inline

    assert structure(text) == structure("plain")


def test_trace_puts_each_step_on_a_lane_that_is_free(run_of):
    spans = {"a": (100, 2), "b": (100.5, 0.25), "c": (101, 3), "d\udc80\0": (102, 1)}
    results = [
        job(name, steps=(Timing("build", "compile", *span),), cached=("build",) * (name == "b"))
        for name, span in reversed(spans.items())
    ]
    events = json.loads(trace.render(run_of(*results)).encode())["traceEvents"]
    assert [(event["ts"], event["dur"]) for event in events] == [
        (0, 2e6),
        (5e5, 2.5e5),
        (1e6, 3e6),
        (2e6, 1e6),
    ]
    assert events[1]["args"] == {"job": "s::b@iree-cpu", "cached": True}
    assert {(event["ph"], event["cat"]) for event in events} == {("X", "compile")}
    lanes = defaultdict(list)
    for event in events:
        lanes[event["tid"]].append(event)
    assert len(lanes) == 2
    assert all(a["ts"] + a["dur"] <= b["ts"] for lane in lanes.values() for a, b in pairwise(lane))


def test_trace_of_a_run_without_steps(run_of):
    assert json.loads(trace.render(run_of(skipped("a")))) == {"traceEvents": []}


@pytest.fixture
def printed(monkeypatch, capsys):
    """The lines that a function prints under GitHub Actions."""
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", "/checkout")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)

    def lines(function, run):
        function(run)
        return capsys.readouterr().out.splitlines()

    return lines


def test_annotation_names_the_suites_line_and_is_escaped(run_of, printed):
    where = {"file": "/checkout/suites/a,b.yaml", "line": 12}
    result = crash("c[m=1,n=2]", signature="100%0A", message="one\r\n::two", rerun="again", **where)
    assert printed(github.publish, run_of(result, job("b"), crash("k", verdict="known"))) == [
        "::error file=suites/a%2Cb.yaml,line=12,title=CRASH s%3A%3Ac[m=1%2Cn=2]@iree-cpu"
        "::crash at compile: 100%250A%0Aone\\r%0A::two%0Aagain"
    ]


def test_ten_annotations_at_most_and_a_rare_cause_is_among_them(run_of, printed):
    run = run_of(*(crash(f"c{n}") for n in range(30)), crash("rare", signature="other"))
    lines = printed(github.publish, run)
    assert len(lines) == 10
    assert sum("rare" in line for line in lines) == 1


def test_allowed_flaky_jobs_are_warnings_after_the_errors(run_of, printed):
    flaky = (crash(f"f{n}", verdict="flaky", signature=str(n)) for n in range(12))
    lines = printed(github.publish, run_of(*flaky, crash("a"), config={"allow_flaky": True}))
    assert [line.split()[0] for line in lines] == ["::error"] + ["::warning"] * 9


def test_no_annotation_outside_github_actions(run_of, printed, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS")
    assert printed(github.publish, run_of(crash("a"))) == []


@pytest.mark.parametrize("lead", ["", "\n", "\n \t", "\r", "\u2028", "\n:", "#"])
@pytest.mark.parametrize("command", ["::stop-commands::x", "##[error]x"])
def test_printed_text_is_never_a_workflow_command(run_of, printed, lead, command):
    lines = printed(console.summarise, run_of(saying(lead + command)))
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert [line.partition("=")[0] for line in commands] == ["::error title"]
    assert not any("##[" in line for line in lines)


def test_unwritable_step_summary_does_not_lose_the_annotations(
    run_of, printed, monkeypatch, tmp_path
):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "absent" / "summary"))
    assert len(printed(github.publish, run_of(crash("a")))) == 1


def test_a_real_tools_bytes_reach_every_report(project):
    project.tool("loud", r"printf '::warning::a\nerror: \000\033[1m\377]]> ##[group]b\n'; exit 1")
    project.suite({"name": "a", **DOUBLE, "passes": [{"tool": "loud", "args": ["-x"]}]})
    step_summary = project.write("step-summary", "earlier\n")
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(step_summary)}
    done = project.run(env=actions | {"GITHUB_WORKSPACE": str(project.path)})

    assert done.code == 1
    (annotation,) = (line for line in done.text.splitlines() if line.lstrip().startswith("::"))
    assert annotation.startswith(f"::error file=suites/s.yaml,line={done.only['line']},")
    assert "##[" not in done.text
    assert step_summary.read_text() == "earlier\n" + (done.folder / "summary.md").read_text()
    assert "]]>" in ElementTree.parse(done.folder / "junit.xml").find(".//failure").text
    events = json.loads((done.folder / "trace.json").read_text())["traceEvents"]
    assert events[-1]["name"].endswith("/1-loud")
    assert "::warning::a" in (done.folder / "report.html").read_text()
