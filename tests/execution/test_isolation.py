"""Each way in which a compiler can misbehave costs one job, in real processes."""

import os
import signal
import subprocess

import pytest

from harness import COPY, DOUBLE, FARM, wait_until

THROWS = """
#include <stdexcept>
extern "C" void go() { throw std::runtime_error("no type for this op"); }
"""
STRAY = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)"

# name: (what the traced function does, status, signal, a part of the signature)
IN_PYTHON = {
    "segfault": ("import ctypes; ctypes.string_at(0)", "crash", "SIGSEGV", "string_at"),
    "abort": ("import os; os.abort()", "crash", "SIGABRT", "SIGABRT"),
    "throw": (
        "import ctypes, os; ctypes.CDLL(os.environ['TEST_PROJECT'] + '/throws.so').go()",
        *("crash", "SIGABRT", "uncaught std::runtime_error: no type for this op"),
    ),
    "quiet_exit": ("import os; os._exit(0)", "crash", None, "exit 0"),
    "system_exit": ("raise SystemExit(0)", "crash", None, "exit 0"),
    "exception": ("raise ValueError('no such axis')", "error", None, "ValueError: no such axis"),
    "hang": ("import time; time.sleep(600)", "timeout", None, "timeout"),
    "blow_up": ("hoard = [b'x' * 10**7 for _ in range(10**3)]", "oom", None, "out of memory"),
    "refused_memory": ("bytearray(2**60)", "oom", None, "out of memory"),
    "stray_then_abort": (f"{STRAY}; import os; os.abort()", "crash", "SIGABRT", "SIGABRT"),
}
# name: (the tool's script, status, signal, a part of the signature)
IN_A_TOOL = {
    "segv": ("kill -SEGV $$", "crash", "SIGSEGV", "SIGSEGV in segv"),
    "wrapped": ("exit 245", "crash", "SIGSEGV", "SIGSEGV"),
    "fatal": ("echo 'LLVM ERROR: bad cast' >&2; exit 1", "crash", None, "LLVM ERROR: bad cast"),
    "diagnostic": ("echo 'a.mlir:1:2: error: no' >&2; exit 1", "error", None, "error: no"),
    "silent": ("exit 0", "crash", None, "exit 0 with no output"),
    "deaf": ("trap '' TERM INT; exec >&- 2>&-; sleep 600", "timeout", None, "timeout"),
    "flood": ("echo FIRST; yes LAST", "timeout", None, "timeout"),
    "child_blows_up": ("(setsid tail /dev/zero &); sleep 600", "oom", None, "out of memory"),
}


def python_case(name, statement):
    return {
        "name": name,
        "frontend": "jax",
        "targets": ["xla-cpu", "iree-cpu"],
        # JAX would catch a C++ exception that was thrown while it traced.
        "source": statement if name == "throw" else f"def main(x):\n {statement}\n return x * 2",
        "inputs": DOUBLE["inputs"],
        "reference": DOUBLE["reference"],
        "timeout": 2 if name == "hang" else 60,
    }


def tool_case(name, **keys):
    return DOUBLE | {"name": name, "passes": [{"tool": name}]} | keys


@pytest.fixture(scope="module")
def run(module_project):
    project = module_project
    source = project.write("throws.cpp", THROWS)
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", source.with_suffix(".so")], check=True)
    cases = [python_case(name, fault[0]) for name, fault in IN_PYTHON.items()]
    for name, (script, status, *_) in IN_A_TOOL.items():
        project.tool(name, script)
        cases.append(tool_case(name, timeout=2 if status == "timeout" else 60))
    project.tool("leaves_stray", f"setsid sleep 600 & {COPY}")
    cases += [python_case("stray", STRAY), tool_case("leaves_stray"), DOUBLE | {"name": "healthy"}]
    project.suite(*cases)
    project.write("limits.yaml", "limits: {memory: 700MiB, log: 64KiB}")
    return project.run("--config", "limits.yaml")


@pytest.mark.parametrize("name", IN_PYTHON)
@pytest.mark.parametrize("target", ["xla-cpu", "iree-cpu"])
def test_a_fault_in_python_is_on_each_job_that_shares_the_step(run, name, target):
    _, status, signal_name, words = IN_PYTHON[name]
    result = run.results[f"s::{name}@{target}"]
    assert (result["status"], result["stage"], result["verdict"]) == (status, "import", "new")
    assert result["signal"] == signal_name
    assert words in result["signature"]
    assert result["device"] is None


@pytest.mark.parametrize("name", IN_A_TOOL)
def test_a_fault_in_a_tool(run, name):
    _, status, signal_name, words = IN_A_TOOL[name]
    result = run[f"::{name}@"]
    assert (result["status"], result["stage"], result["signal"]) == (status, "passes", signal_name)
    assert words in result["signature"]


def test_the_other_jobs_are_unharmed(run):
    passed = {id for id, result in run.results.items() if result["status"] == "pass"}
    assert {id.partition("@")[0] for id in passed} == {"s::healthy", "s::stray", "s::leaves_stray"}
    assert run.code == 1


def test_a_flood_keeps_both_its_ends(run):
    (log,) = (run.folder / run["::flood@"]["dir"]).rglob("*flood.log")
    text = log.read_text()
    assert len(text) < 66_000
    assert text.startswith("FIRST") and "bytes left out" in text and "LAST" in text[-10:]


def test_nothing_is_left_behind(run, module_project):
    assert module_project.processes() == []
    assert not list(module_project.path.rglob("core*"))
    assert not list(run.folder.glob(".*"))


def test_core_files_are_off_even_if_the_shell_allows_them(project):
    project.tool("t", 'echo "error: core limit $(ulimit -c)"; exit 1')
    project.suite(tool_case("t"))
    done = project.call("sh", "-c", f"ulimit -c $(ulimit -Hc); exec {FARM} run")
    assert "core limit 0" in done.out


def test_a_step_that_kills_its_template_is_broken_and_the_next_runs(project):
    project.tool("killer", "kill -KILL $PPID; exec sleep 600")
    project.suite(tool_case("killer"), DOUBLE | {"name": "next"})
    run = project.run("-j", "1")
    assert (run["killer"]["status"], run["next"]["status"], run.code) == ("broken", "pass", 3)
    wait_until(lambda: not project.processes())


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_ending_the_supervisor_ends_everything(project, number, code):
    project.tool("hangs", 'setsid sleep 600 & touch "$TEST_PROJECT/hanging"; sleep 600')
    project.suite(DOUBLE | {"name": "first"}, tool_case("hangs"))
    farm = project.start("run", "-j", "1", "--out", "out")
    wait_until((project.path / "hanging").exists)
    os.kill(farm.pid, number)
    output, _ = farm.communicate(timeout=60)
    assert farm.returncode == code
    wait_until(lambda: not project.processes(), 10)
    assert len((project.path / "out/results.jsonl").read_text().splitlines()) == 1
    if number != signal.SIGKILL:
        assert "--resume out" in output and "Traceback" not in output
        assert "did not finish" in (project.path / "out/summary.md").read_text()
