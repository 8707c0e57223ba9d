"""Targets and front ends that a config makes: variants, and commands."""

import json
import shlex
import sys

import pytest

from farm.config import load_config
from farm.suite.loader import load
from farm.suite.selection import Selection
from farm.support.exits import Mistake
from harness import DOUBLE

COMPILE = ["./npu-compile", "{program}", "{module}"]
RUN = [sys.executable, "npu_run.py", "{module}", "{inputs}", "{outputs}"]
NPU = {"accepts": "stablehlo", "compile": COMPILE, "run": RUN}
# A runtime whose modules are StableHLO text, and say in a comment how it is to misbehave.
RUNTIME = """
import os, sys, time, numpy as np
module, inputs, outputs = sys.argv[1:]
text, x = open(module).read(), np.load(f"{inputs}/0.npy")
if "// abort" in text: os.abort()
if "// refuse" in text: sys.exit("error: no such operation")
if "// garble" in text: open(f"{outputs}/0.npy", "w").write("2 4 6"); sys.exit()
if "// silent" in text: sys.exit()
if "FARM_DEVICE" in os.environ:
    os.mkdir(lock := os.environ["TEST_PROJECT"] + "/held"); time.sleep(0.2); os.rmdir(lock)
np.save(f"{outputs}/0.npy", x + x if "stablehlo.add" in text else x * x)
"""


def noted(comment):
    return DOUBLE | {"name": comment, "source": f"{DOUBLE['source']}// {comment}\n"}


def configure(project, **settings):
    """In a folder of its own, which relative paths must be relative to."""
    project.write("ci/npu_run.py", RUNTIME)
    tool = project.write(
        "ci/npu-compile", '#!/bin/sh\nout=$2; cp "$1" "$out"; shift 2; echo "// $*" >> "$out"\n'
    )
    tool.chmod(0o755)
    return "--config", project.write("ci/farm.yaml", json.dumps(settings))


def statuses(run):
    return {id.partition("::")[2]: (r["status"], r["stage"]) for id, r in run.results.items()}


def test_two_commands_are_a_target_and_each_way_of_failing_is_told_apart(project):
    config = configure(project, targets={"npu": NPU})
    squares = DOUBLE | {"name": "wrong", "source": DOUBLE["source"].replace("add", "multiply")}
    project.suite(*map(noted, ["right", "abort", "refuse", "garble", "silent"]), squares)
    run = project.run(*config, "--also", "npu", "--target", "npu")
    assert statuses(run) == {
        "right@npu": ("pass", "compare"),
        "wrong@npu": ("mismatch", "compare"),
        "abort@npu": ("crash", "execute"),
        "refuse@npu": ("error", "execute"),
        "garble@npu": ("mismatch", "compare"),
        "silent@npu": ("crash", "execute"),
    }
    for name in ("wrong", "abort"):
        assert project.call("sh", run.folder / run[name]["dir"] / "repro.sh").code == 1
    again = project.run(*shlex.split(run["abort"]["rerun"])[2:])
    assert again.only["signature"] == run["abort"]["signature"]


def test_either_command_may_be_left_out(project):
    whole = {"accepts": "stablehlo", "run": [*RUN[:2], "{program}", *RUN[3:]]}
    config = configure(
        project, targets={"cc": {"accepts": "mlir", "compile": COMPILE}, "whole": whole}
    )
    both = {"targets": ["cc", "whole"]}
    project.suite(
        noted("right") | both,
        noted("refuse") | both | {"expect": {"error": "no such operation"}},
        noted("unrun") | both | {"expect": "compile-only"},
    )
    assert {name: status for name, (status, _) in statuses(project.run(*config)).items()} == {
        "right@cc": "compiled",
        "right@whole": "pass",
        "refuse@cc": "mismatch",
        "refuse@whole": "pass",
        "unrun@cc": "compiled",
        "unrun@whole": "broken",
    }


def test_a_named_device_serves_one_job_at_a_time(project):
    devices = {"slots": 4, "lease_dir": "leases"}
    config = configure(project, targets={"npu": NPU | {"device": "npu"}}, devices=devices)
    project.suite(*(noted(name) | {"targets": ["npu"]} for name in "abcd"))
    run = project.run(*config, "-j", "4", "--require", "npu")
    assert {(r["status"], r["device"]) for r in run.results.values()} == {("pass", "npu")}


def test_a_command_for_cuda_is_bound_to_its_card(project, gpus):
    uuid = "GPU-aaaaaaaa-0000-0000-0000-000000000000"
    check = ["sh", "-c", f'[ $CUDA_VISIBLE_DEVICES = {uuid} ] && "$@"', "sh", *RUN]
    targets = {"own": NPU | {"device": "cuda", "run": check}}
    config = configure(project, targets=targets, devices={"lease_dir": "leases"})
    project.suite(noted("right") | {"targets": ["own"]})
    assert project.run(*config).only["status"] == "compiled"
    gpus(uuid)
    result = project.run(*config).only
    assert (result["status"], result["gpu"]["uuid"]) == ("pass", uuid)


def test_a_compile_is_cached_only_once_its_files_are_declared(project):
    project.suite(noted("right") | {"targets": ["npu"]})
    library = project.write("ci/lib/npu.so", "one")

    def is_cached(**keys):
        config = configure(project, targets={"npu": NPU | keys})
        return "npu/compile" in project.run(*config, "--cache-dir", "cache").only["cached"]

    declared = {"compiler_files": ["lib"]}
    assert [is_cached(), is_cached(), is_cached(**declared), is_cached(**declared)] == [0, 0, 0, 1]
    library.write_text("two")
    assert not is_cached(**declared)


def test_a_bundle_brings_its_targets_along(project):
    config = configure(project, targets={"npu": NPU, "loud": {"like": "npu", "flags": ["abort"]}})
    project.suite(noted("right") | {"targets": ["npu"]})
    assert project.farm("pack", *config, "--also", "loud", "-o", "b.farm").code == 0
    (project.path / "ci/npu-compile").unlink()
    assert statuses(project.run("b.farm")) == {
        "right@npu": ("pass", "compare"),
        "right@loud": ("crash", "execute"),
    }
    other = configure(project, targets={"npu": NPU, "loud": {"like": "npu", "flags": ["quiet"]}})
    assert "packed with other `flags`" in project.run("b.farm", *other).err
    assert "nothing built for" in project.run("b.farm", "--also", "iree-cpu").err


def test_a_variant_has_its_own_flags_passes_variables_tolerances_and_toolchain(project):
    project.tool("spoil", 'sed "s/stablehlo.add/stablehlo.${OPERATION:-multiply}/" "$1" > "$3"')
    project.tool("old-compile", "echo 'error: too old'; exit 1")
    spoilt = {"like": "iree-cpu", "passes": [{"tool": "../suites/spoil"}]}
    config = configure(
        project,
        toolchains={"old": {"tools": {"iree-compile": "../suites/old-compile"}}},
        targets={
            "flagged": {"like": "iree-cpu", "flags": ["--iree-opt-level=nonsense"]},
            "spoilt": spoilt,
            "mended": {"like": "spoilt", "env": {"OPERATION": "add"}},
            "lenient": {"like": "spoilt", "tolerances": {"f32": {"atol": 100}}},
            "old": {"like": "iree-cpu", "toolchain": "old"},
        },
        also=["lenient", "mended", "flagged", "spoilt", "old"],
    )
    case = json.loads(json.dumps(DOUBLE).replace("i32", "f32"))
    project.suite(case | {"name": "c", "flags": {"iree": ["--iree-opt-level=O1"]}})
    run = project.run(*config)
    assert {r["target"]: r["status"] for r in run.results.values()} == {
        "iree-cpu": "pass",
        "flagged": "error",
        "spoilt": "mismatch",
        "mended": "pass",
        "lenient": "pass",
        "old": "error",
    }
    assert run["@old"]["signature"] == "error: too old"


def test_a_command_is_a_front_end_in_a_case_or_a_config(project):
    project.write("suites/template.mlir", DOUBLE["source"].replace("add", "OPERATION"))
    project.tool("export", 'sed "s/OPERATION/$(cat "$2")/" "$1" > "$3"')
    command = ["./export", "template.mlir", "{source}", "{program}"]
    named = {
        "command": [f"../suites/{word}" for word in command[:2]] + command[2:],
        "emits": "stablehlo",
    }
    config = configure(project, frontends={"named": named})
    case = {"inputs": DOUBLE["inputs"], "targets": ["xla-cpu"], "source": "add"}
    inline = {"command": command, "emits": "stablehlo"}
    project.suite(
        case | {"name": "inline", "frontend": inline, "reference": DOUBLE["reference"]},
        case | {"name": "named", "frontend": "named"},
        DOUBLE | case | {"name": "wrong", "frontend": "named", "source": "multiply"},
        DOUBLE | {"name": "itself", "frontend": {"emits": "stablehlo"}},
    )
    assert {name: status for name, (status, _) in statuses(project.run(*config)).items()} == {
        "inline@xla-cpu": "pass",
        "named@xla-cpu": "pass",
        "wrong@xla-cpu": "mismatch",
        "itself@iree-cpu": "pass",
    }


def test_a_case_can_end_after_its_passes(project):
    def case(name, **keys):
        step = {"tool": "iree-opt", **keys.pop("step", {})}
        source = {key: DOUBLE[key] for key in ("frontend", "source")}
        return source | {"name": name, "targets": [], "passes": [step]} | keys

    project.suite(
        case("holds", step={"contains": ["stablehlo.add"]}),
        case("misses", step={"absent": ["stablehlo.add"]}),
        case("unchecked"),
        case("refused", source="?", expect={"error": "expected"}),
        case("accepted", expect={"error": "expected"}),
    )
    run = project.run("--also", "xla-cpu")
    assert {name: status for name, (status, _) in statuses(run).items()} == {
        "holds@passes": "pass",
        "misses@passes": "mismatch",
        "unchecked@passes": "compiled",
        "refused@passes": "pass",
        "accepted@passes": "mismatch",
    }
    assert "--also xla-cpu: it can take none" in run.err
    assert all(result["device"] is None for result in run.results.values())


@pytest.mark.quick
def test_also_adds_a_target_to_the_cases_that_it_can_take(project):
    torch = {"frontend": "torch", "source": "def main(): pass", "targets": ["iree-cpu"]}
    suite = project.suite(
        DOUBLE | {"name": "hlo"},
        DOUBLE | {"name": "cuda", "targets": ["iree-cuda"]},
        DOUBLE | {"name": "other_dialects", "frontend": "mlir"},
        torch | {"name": "torch"},
        torch | {"name": "torch_dialect_passes", "passes": [{"tool": "mlir", "pipeline": "cse"}]},
    )
    catalog = load_config(file=configure(project, targets={"npu": NPU})[1]).catalog()

    def taken(name):
        cases = Selection(also=(name, name), targets=(name,)).filter(load([suite]), catalog)
        return [case.name for case in cases for _ in case.targets]

    assert taken("npu") == ["hlo", "cuda", "torch"]
    assert taken("iree-hip") == taken("iree-cuda-sim") == ["cuda"]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({}, "exactly one of `like` and `accepts`"),
        ({"like": "iree-gpu"}, "did you mean `iree-cpu`"),
        ({"like": "t"}, "is `like` itself"),
        ({"like": "iree-cpu", "run": RUN}, "has that one's `run`"),
        ({"like": "iree-cpu", "toolchain": "none"}, "no config names a toolchain"),
        ({"like": "iree-cpu", "flags": ["--iree-hal-target-device=cuda"]}, "change the target"),
        ({"like": "iree-cpu", "env": {"CUDA_VISIBLE_DEVICES": "0"}}, "chooses the device"),
        ({"like": "mlir-cpu", "flags": ["-O3"]}, "takes no flags"),
        ({"accepts": "stablehlo"}, "needs `compile`, `run` or both"),
        (NPU | {"compile": "cc {program} {module}"}, "a list of words"),
        (NPU | {"compile": ["cc", "{progam}", "{module}"]}, "did you mean `program`"),
        (NPU | {"compile": ["cc", {"program": None}, "{module}"]}, "needs quotes"),
        (NPU | {"run": ["go", "{module}", "{inputs}"]}, "must use `{outputs}`"),
        (NPU | {"run": ["go", "{program}", "{outputs}"]}, "must use `{module}`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.quick
def test_a_mistake_in_a_target_is_named_with_its_line(project, target, words):
    with pytest.raises(Mistake) as caught:
        load_config(file=configure(project, targets={"t": target})[1])
    assert words in caught.value.args[0] and "farm.yaml:1: targets.t" in caught.value.args[0]


@pytest.mark.parametrize("name", ["iree-cpu", "passes", "inputs", "../up", "a@b"])
@pytest.mark.quick
def test_a_target_cannot_take_a_name_that_ids_or_folders_would_confuse(project, name):
    with pytest.raises(Mistake, match=r"built in|uses the name|letters, digits"):
        load_config(file=configure(project, targets={name: NPU})[1])
