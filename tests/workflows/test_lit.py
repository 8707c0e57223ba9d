"""lit tests, imported and run where they lie, with the real lit, FileCheck and iree-opt."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from farm_runners.passes.filecheck import find_llvm_tool
from harness import require

LIT = Path(sys.executable).with_name("lit")
CONFIG = """\
import lit.formats
config.name = "mine"
config.test_format = lit.formats.ShTest({shell})
config.suffixes = [".mlir"]
config.available_features.add("cpu")
config.substitutions.append(("%word", lit_config.params.get("word", "plain")))
"""
SHELLS = {"lit": "", "bash": "execute_external=True, force_execute_external=True"}
FOLD = """\
func.func @f(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %sum = arith.addi %x, %zero : i32
  return %sum : i32
}
"""
SAYS = "// RUN: %S/tool | FileCheck %s\n// CHECK: right\n"


def lay_out(project, tests, shell="lit", config="", tool="echo right"):
    project.write("test/lit.cfg.py", CONFIG.format(shell=SHELLS[shell]) + config)
    script(project, "test/tool", tool)
    for name, text in tests.items():
        project.write(f"test/{name}.mlir", text)


def script(project, name, body):
    file = project.write(name, f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return file


def imported(project, *args, folder="test"):
    done = project.farm("import", "lit", folder, "--out", "suites", *args)
    assert done.code == 0, done.text
    return done


def by_name(run, *fields):
    return {
        line["case"].removesuffix(".mlir"): tuple(line.get(field) for field in fields)
        for line in run.results.values()
    }


DIES = "sh -c 'kill -SEGV $$'"
# Each test's text, lit's answer, and the farm's status and signature.
ANSWERS = {
    "folds": (
        f"// RUN: iree-opt %s --canonicalize | FileCheck %s\n// CHECK-NOT: addi\n{FOLD}",
        *("PASS", "pass", None),
    ),
    "temporary": (
        "// RUN: echo %word > %t\n// RUN: FileCheck %s < %t\n// CHECK: plain\n",
        *("PASS", "pass", None),
    ),
    "second_line": (
        "// RUN: echo a | FileCheck %s\n// RUN: echo b | FileCheck %s\n// CHECK: a\n",
        *("FAIL", "mismatch", "FileCheck failed on `CHECK: a` in RUN line 2"),
    ),
    "silent": (
        "// RUN: true | FileCheck %s\n// CHECK: a\n",
        *("FAIL", "mismatch", "FileCheck was given no output"),
    ),
    "refused": (
        "// RUN: iree-opt %s | FileCheck %s\n// CHECK: a\nno.such\n",
        *("FAIL", "error", "error: Dialect `no' not found for custom op 'no.such'"),
    ),
    "dies_left": (
        f"// RUN: true && {DIES} | sort | FileCheck %s\n// CHECK: a\n",
        *("FAIL", "crash", "SIGSEGV in sh"),
    ),
    "dies_after_its_output": (
        "// RUN: sh -c 'echo a; kill -ABRT $$' | FileCheck %s\n// CHECK: a\n",
        *("FAIL", "crash", "SIGABRT in sh"),
    ),
    "dies_under_not": (f"// RUN: not {DIES}\n", "FAIL", "crash", "SIGSEGV in sh"),
    "dies_as_expected": (f"// RUN: not --crash {DIES}\n", "PASS", "pass", None),
    "not_refused": (
        "// RUN: not true\n",
        *("FAIL", "mismatch", "true did not fail, though the test expects it to"),
    ),
    "no_tool": (
        "// RUN: true | no-such-opt %s | sort\n",
        *("FAIL", "broken", "no-such-opt could not be started"),
    ),
    "requires": ("// REQUIRES: npu\n// RUN: false\n", "UNSUPPORTED", "skipped", None),
    "unsupported": ("// UNSUPPORTED: cpu\n// RUN: false\n", "UNSUPPORTED", "skipped", None),
    "off/local": ("// RUN: false\n", "UNSUPPORTED", "skipped", None),
    "xfail": ("// XFAIL: cpu\n// RUN: false\n", "XFAIL", "error", "exit 1 in false"),
    "xpass": ("// XFAIL: *\n// RUN: true\n", "XPASS", "pass", None),
    "unended": ("// RUN: true \\\n", "UNRESOLVED", "broken", "lit calls the test UNRESOLVED"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_each_test_has_lits_answer_and_its_own_fault(project, shell):
    llvm = find_llvm_tool("not", project.env["PATH"])
    require(llvm, "LLVM's FileCheck and `not` (Debian's llvm)")
    lay_out(project, {name: text for name, (text, *_) in ANSWERS.items()}, shell)
    project.write("test/off/lit.local.cfg", "config.unsupported = True\n")
    project.write("test/helper.mlir", FOLD)
    assert "1  it has no RUN line" in imported(project).out
    run = project.run()
    assert by_name(run, "status", "signature") == {
        name: tuple(answer[2:]) for name, answer in ANSWERS.items()
    }
    assert (run["xfail"]["verdict"], run["xpass"]["verdict"]) == ("known", "fixed")
    assert run["dies_left"]["signal"] == "SIGSEGV"
    assert not list(project.path.glob("test/**/Output"))

    path = f"{Path(llvm).parent}:{LIT.parent}:{project.env['PATH']}"
    project.call(LIT, "-j1", "test", "-o", "lit.json", env={"PATH": path})
    tests = json.loads((project.path / "lit.json").read_text())["tests"]
    lits = {test["name"].removeprefix("mine :: ")[:-5]: test["code"] for test in tests}
    assert lits == {name: answer[1] for name, answer in ANSWERS.items()} | {"helper": "UNRESOLVED"}


def test_xfail_covers_only_the_failure_that_was_seen_and_only_while_it_is_there(project):
    lay_out(project, {"a": f"// XFAIL: *\n{SAYS}", "b": SAYS}, tool="kill -SEGV $$")
    imported(project)
    project.write("test/b.mlir", f"// XFAIL: *\n{SAYS}")
    assert by_name(project.run(), "verdict") == {"a": ("known",), "b": ("changed",)}
    script(project, "test/tool", "echo wrong")
    assert by_name(project.run(), "verdict") == {"a": ("changed",), "b": ("known",)}
    script(project, "test/tool", "kill -SEGV $$")
    project.write("test/a.mlir", SAYS)
    assert project.run("-k", "a.mlir").only["verdict"] == "new"


def test_a_baseline_covers_neither_an_edited_test_nor_an_edited_config(project):
    lay_out(project, {"a": SAYS, "b": SAYS, "sub/c": "// RUN: false\n"}, tool="echo wrong")
    imported(project)
    before = project.run()
    project.write("test/a.mlir", f"{SAYS}// edited\n")
    project.write("test/sub/lit.local.cfg", "config.pipefail = False\n")
    verdicts = by_name(project.run("--baseline", before.folder), "verdict")
    assert verdicts == {"a": ("new",), "b": ("known",), "sub/c": ("new",)}


def test_a_new_test_is_not_passed_over(project):
    lay_out(project, {"a": SAYS})
    imported(project)
    project.write("test/Inputs/data.mlir", FOLD)
    project.write("test/new.mlir", "// RUN: false\n")
    done = project.run()
    assert done.code == 2
    assert "in no case: test/new.mlir; run `farm import lit` again" in done.err


def test_a_site_config_with_params_and_a_chosen_tool(project):
    """As in LLVM's projects, the config puts the tool's whole path in place of its name."""
    lay_out(project, {"a": "// RUN: my-opt %word | FileCheck %s\n// CHECK: built fancy\n"})
    built = script(project, "build/bin/my-opt", "echo built $1")
    other = script(project, "other tools/my-opt", 'cat "$(dirname "$0")/words"')
    project.write("other tools/words", "other\n")
    site = f"""
        config.test_source_root = {str(project.path / "test")!r}
        config.substitutions.append(("my-opt", {str(built)!r}))
        lit_config.load_config(config, config.test_source_root + "/lit.cfg.py")
    """
    project.write("build/test/lit.site.cfg.py", site)
    imported(project, "-D", "word=fancy", folder="build/test")
    assert project.run().only["status"] == "pass"
    chosen = project.run("--tool", f"my-opt={other}").only
    assert (chosen["status"], chosen["tools"]) == ("mismatch", ["my-opt"])


def test_a_build_on_path_comes_before_the_wheels(project):
    lay_out(project, {"a": "// RUN: iree-opt | FileCheck %s\n// CHECK: my own\n"})
    own = script(project, "build/iree-opt", "echo my own")
    imported(project)
    assert project.run(env={"PATH": f"{own.parent}:{project.env['PATH']}"}).code == 0


CRASHING = """\
#include <signal.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
  for (int at = 1; at < count; at++)
    if (!strcmp(words[at], "--mlir-print-ir-before-all"))
      fputs("// -----// IR Dump Before Fold (fold) //----- //\\nmodule {\\n}\\n", stderr);
  raise(SIGSEGV);
}
"""


@pytest.mark.parametrize("shell", ["bash", pytest.param("lit", marks=pytest.mark.slow)])
def test_a_crash_has_its_pass_and_a_folder_that_reproduces_it(project, shell):
    text = f"// RUN: %S/my-opt %s --fold -o - | FileCheck %s\n// CHECK: a\n{FOLD}"
    lay_out(project, {"a": text}, shell)
    project.write("opt.c", CRASHING)
    assert project.call("cc", "opt.c", "-o", "test/my-opt").code == 0
    imported(project)
    out = project.path / "a run at 12:30"
    project.farm("run", "--out", out)
    result = json.loads((out / "results.jsonl").read_text())
    assert result["signature"] == "SIGSEGV in my-opt during Fold"
    folder = shutil.copytree(out / result["dir"], project.path / "handed on")
    assert (folder / "lit/test.before-pass.mlir").read_text().startswith("module")
    assert "my-opt" in (folder / "report.md").read_text()
    assert project.call("sh", folder / "repro.sh").code == 1
    assert "cannot be reduced" in project.farm("reduce", folder, "--out", "reduced").err
    assert project.run(folder / "alone.yaml").only["signature"] == result["signature"]
    script(project, "test/my-opt", "echo a")
    assert project.call("sh", folder / "repro.sh").code == 0
    project.write("test/a.mlir", "// RUN: true\n")
    assert project.call("sh", folder / "repro.sh").code == 125


@pytest.mark.slow
def test_an_accepted_miss_or_error_hides_no_second_one(project):
    checks = "".join(f"// CHECK-LABEL: {name}\n// CHECK-NEXT: right\n" for name in "FG")
    refused = "// RUN: iree-opt %s --split-input-file\nno.such\n// -----\n"
    tests = {"misses": f"// RUN: %S/tool | FileCheck %s\n{checks}", "errors": refused}
    lay_out(project, tests, tool=r"printf 'F\nwrong\nG\nright\n'")
    imported(project)
    accepted = project.farm("accept", project.run().folder, "--into", "k.yaml", "--reason", "open")
    assert accepted.code == 0, accepted.text
    assert project.run("--known", "k.yaml").code == 0
    project.write("test/errors.mlir", f"{refused}no.other\n")
    for output in (r"F\nwrong\nG\nwrong\n", r"F\nright\nG\nwrong\n"):
        script(project, "test/tool", f"printf '{output}'")
        verdicts = by_name(project.run("--known", "k.yaml"), "verdict")
        assert verdicts == {"misses": ("changed",), "errors": ("changed",)}


@pytest.mark.slow
def test_a_crashs_words_are_found_though_filecheck_was_given_them(project):
    tool = "echo 'LLVM ERROR: no lowering' >&2; kill -ABRT $$"
    lay_out(project, {"a": SAYS.replace("tool", "tool 2>&1")}, tool=tool)
    imported(project)
    assert project.run().only["signature"] == "LLVM ERROR: no lowering"


@pytest.mark.slow
def test_the_package_stands_in_for_llvms_filecheck(project):
    flagged = SAYS.replace("%s", "%s --implicit-check-not=x")
    lay_out(project, {"a": SAYS, "b": SAYS.replace("right", "left"), "c": flagged})
    imported(project)
    assert by_name(project.run(env={"PATH": str(LIT.parent)}), "status", "signature") == {
        "a": ("pass", None),
        "b": ("mismatch", "FileCheck failed on `CHECK: left`"),
        "c": ("broken", "the `filecheck` package cannot run this test: install LLVM's"),
    }


@pytest.mark.slow
def test_nested_suites_odd_names_and_a_parallelism_group(project):
    alone = "// RUN: mkdir %S/held && sleep 0.2 && rmdir %S/held\n"
    group = 'lit_config.parallelism_groups["one"] = 1\nconfig.parallelism_group = "one"\n'
    odd = {"a [b]@${c}": "\ufeff// RUN: true\r\n", "inner/d": "// RUN: test %word = inner\n"}
    lay_out(project, {"x": alone, "y": alone, "z": alone, **odd}, config=group)
    project.write("test/inner/lit.cfg.py", CONFIG.format(shell="").replace("plain", "inner"))
    imported(project)
    run = project.run("-j", "3")
    assert [line["status"] for line in run.results.values()] == ["pass"] * 5
    assert run["d.mlir"]["suite"] == "mine-2"


@pytest.mark.slow
def test_a_hang_a_broken_config_and_an_excluded_folder(project):
    lay_out(project, {"hangs": "// RUN: sleep 100\n", "sub/a": "// RUN: false\n"})
    imported(project)
    project.write("limits.yaml", "limits: {timeout: 1}\n")
    lay_out(project, {}, config='config.excludes = ["sub"]\n')
    run = project.run("--config", "limits.yaml")
    assert by_name(run, "status") == {"hangs": ("timeout",), "sub/a": ("skipped",)}
    assert not project.processes()
    lay_out(project, {}, config="no_such_name\n")
    run = project.run()
    assert set(by_name(run, "status").values()) == {("broken",)}
    assert "NameError" in run["hangs"]["message"]
    done = project.farm("import", "lit", "test", "--out", "again")
    assert (done.code, "NameError" in done.err) == (2, True)


@pytest.mark.slow
def test_what_a_lit_case_cannot_do_is_refused(project):
    lay_out(project, {"a": SAYS})
    assert "no lit.cfg.py" in project.farm("import", "lit", ".", "--out", "x").err
    imported(project)
    assert "runs only where it lies" in project.farm("pack", "-o", "bundle.zip").err
    case = {"name": "a", "frontend": "lit", "file": "../test/a.mlir", "lit": {"suite": "../test"}}
    project.suite(case | {"targets": ["iree-cpu"]})
    assert "targets: has no effect on a lit test" in project.farm("check").err


def checked(name, checks, filecheck=True, **keys):
    step = {"tool": "iree-opt", "args": ["--canonicalize"], "filecheck": filecheck}
    case = {"name": name, "frontend": "mlir", "source": checks + FOLD, "passes": [step]}
    return case | {"targets": []} | keys


def test_a_pass_step_is_held_to_check_lines_and_then_executed(project):
    holds = "// CHECK: @f(%[[X:.*]]: i32)\n// CHECK-NEXT: return %[[X]]\n"
    executed = {"targets": ["mlir-cpu"], "entry": "f", "inputs": ["i32=3"]}
    project.suite(
        checked("holds", holds),
        checked("misses", f"{holds}// MINE: addi\n", "MINE"),
        checked("wrong_value", holds, reference={"outputs": ["i32=4"]}, **executed),
    )
    assert by_name(project.run(), "status", "stage") == {
        "holds": ("pass", "passes"),
        "misses": ("mismatch", "passes"),
        "wrong_value": ("mismatch", "compare"),
    }


@pytest.mark.slow
def test_check_lines_that_check_nothing_are_never_green(project):
    project.suite(checked("none", "// CHECKS: addi\n"))
    assert "the program has no `CHECK:` line" in project.farm("check").err
    project.suite(checked("commented", "// COM: CHECK: addi\n"))
    assert project.run().only["status"] == "broken"
