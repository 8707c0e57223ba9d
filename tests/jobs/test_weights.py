"""A failing model's folders hold its weights once, and its triage is not slowed by them."""

import shutil

import pytest

from farm_runners.protocol import weights

MODEL = """import torch
main = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)), torch.nn.Tanh())
"""
LAYER = 512 * 512 * 4
WEIGHTS = 4 * 513 * 512 * 4


def room(folder):
    files = {path.stat().st_ino: path.stat().st_size for path in folder.rglob("*")}
    return sum(files.values())


@pytest.fixture(scope="module")
def run(module_project):
    case = {"frontend": "torch", "source": MODEL, "inputs": ["2x512xf32=random"]}
    module_project.tool("spoil", 'sed "s/aten.tanh/aten.sigmoid/; s/hlo.tanh/hlo.cosine/" $1 > $3')
    module_project.tool("choke", 'grep -q tanh "$1" && kill -SEGV $$; cp "$1" "$3"')
    refused = [{"tool": "mlir", "pipeline": "canonicalize,torch-verify-stablehlo-backend-contract"}]
    illegal = [{"tool": "torch-mlir-opt", "args": ["--torch-verify-stablehlo-backend-contract"]}]
    module_project.suite(
        case | {"name": "listed", "targets": ["iree-cpu"], "passes": illegal},
        case | {"name": "wrong", "targets": ["iree-cpu", "xla-cpu"], "passes": [{"tool": "spoil"}]},
        case | {"name": "crash", "targets": ["iree-cpu"], "passes": [{"tool": "choke"}]},
        case | {"name": "error", "targets": ["iree-cpu"], "passes": refused},
    )
    return module_project.run()


def test_the_run_has_no_room_for_a_second_copy_of_any_layer(run, module_project):
    assert sum(bool(result["dir"]) for result in run.results.values()) == 5
    assert WEIGHTS < room(run.folder) < WEIGHTS + LAYER
    module_project.farm("merge", run.folder, "--out", "merged")
    assert room(module_project.path / "merged") < WEIGHTS + LAYER


def test_a_folder_is_whole_by_itself(run, module_project):
    copy = module_project.path / "copy"
    shutil.copytree(run.folder / run["wrong@iree-cpu"]["dir"], copy)
    assert module_project.call("sh", copy / "repro.sh").code == 1
    assert module_project.call("python3", copy / "replay.pyz", "unpack").code == 0
    assert (copy / "ir-torch/0-import.mlir").stat().st_size > 2 * WEIGHTS


def test_the_pass_is_named_without_the_weights(run):
    (before,) = (run.folder / run["error"]["dir"]).rglob("*.before-pass.mlir")
    for job in ("error", "listed"):
        assert "in pass VerifyStablehloBackendContract" in run[job]["message"]
    assert "torch.aten.tanh" in before.read_text() and before.stat().st_size < 20_000


@pytest.mark.slow
@pytest.mark.parametrize("job", ["crash", "wrong@iree-cpu"])
def test_a_reduced_suite_is_small(run, module_project, job):
    out = module_project.path / f"reduced-{job}"
    assert module_project.farm("reduce", run.folder / run[job]["dir"], "--out", out).code == 0
    assert room(out) < 100_000
    assert module_project.run(out).only["signature"] == run[job]["signature"]


def test_a_budget_ends_a_trial_that_is_under_way(project):
    project.tool("stall", f"test -e {project.path}/seen && sleep 600; kill -SEGV $$")
    case = {"name": "c", "frontend": "mlir", "source": "module {}", "targets": [], "timeout": 700}
    project.suite(case | {"passes": [{"tool": "stall"}]})
    run = project.run()
    project.write("seen", "")
    done = project.farm("reduce", run.folder / run.only["dir"], "--out", "small", "--budget", "2")
    assert done.code == 0 and "1 trial; the budget ran out first" in done.out
    assert project.processes() == []


@pytest.mark.quick
def test_lean_text_comes_back_as_it_was(tmp_path):
    data = bytes(range(256)) * 8
    digits = data.hex().upper()
    text = f'dense<"0x{digits}"> dense<"0xAB"> w: "0x04000000{digits}" : "0x{digits}Z"'.encode()
    (tmp_path / "w").write_bytes(b"..." + data)
    lean = weights.without_weights(text, lambda found: ("w", 3) if found == data else None)
    assert lean.count(b"@{w 3 2048}") == 2 and weights.bytes_in(lean) == 4096
    assert b"".join(weights.with_weights(lean, tmp_path)) == text
