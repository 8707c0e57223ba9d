"""ONNX models whose weights lie in other files."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from farm.targets.onnx_files import external_data

SIZE = 2000
CASE = {"name": "c", "frontend": "onnx", "file": "models/m.onnx", "inputs": [f"{SIZE}xf32=1"]}


def model_of(nodes, weights, takes, gives):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, takes)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, gives)
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def write_model(project, weight=2):
    """Adds a weight and reshapes. The shape is external too, and shape inference must read it."""
    weights = [
        numpy_helper.from_array(np.full(SIZE, weight, "float32"), "w"),
        numpy_helper.from_array(np.array([2, SIZE // 2]), "shape"),
    ]
    nodes = [
        helper.make_node("Add", ["x", "w"], ["sum"]),
        helper.make_node("Reshape", ["sum", "shape"], ["y"]),
    ]
    data = project.write("suites/models/data/m.bin", "")
    path = data.parent.parent / "m.onnx"
    model = model_of(nodes, weights, [SIZE], [2, SIZE // 2])
    onnx.save(model, path, save_as_external_data=True, location="data/m.bin", size_threshold=0)
    return path


def external(name, location, dims=(1,), **more):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=dims)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {**more, "location": location}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def statuses(run):
    return {(result["case"], result["target"]): result["status"] for result in run.results.values()}


@pytest.mark.quick
def test_external_data_is_found_wherever_a_tensor_may_lie(tmp_path):
    constant = helper.make_node("Constant", [], ["c"], value=external("c", "constant"))
    branch = helper.make_graph([], "branch", [], [], [external("b", "branch")])
    nodes = [constant, helper.make_node("If", ["x"], ["y"], then_branch=branch, alpha=0.5)]
    model = model_of(nodes, [external("v", "weights"), external("w", "weights")], [1], [1])
    in_function = helper.make_node("Constant", [], ["f"], value=external("f", "function"))
    model.functions.append(helper.make_function("own", "f", [], ["f"], [in_function], []))
    model.graph.value_info.append(helper.make_tensor_value_info("location", TensorProto.FLOAT, []))
    path = tmp_path / "m.onnx"
    path.write_bytes(model.SerializeToString())
    assert external_data(path) == ["constant", "branch", "weights", "function"]


@pytest.mark.quick
@pytest.mark.parametrize("content", [b"", b"no model", b"\x3a\xff", b"\x3a\x7f\x2a", b"\xff" * 99])
def test_what_is_no_model_has_no_external_data(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    assert external_data(tmp_path / "m.onnx") == []


def test_external_data_that_is_missing_or_elsewhere_is_a_mistake(project):
    weights = [external("v", "gone.bin"), external("w", "../s.yaml")]
    path = project.write("suites/models/m.onnx", "")
    path.write_bytes(model_of([], weights, [1], [1]).SerializeToString())
    project.suite(CASE)
    done = project.farm("check")
    assert done.code == 2 and "`models/gone.bin`, and there is no such file" in done.err
    assert "`../s.yaml`, which is outside its folder" in done.err


@pytest.mark.slow
def test_it_runs_on_each_target_and_a_change_of_weights_is_seen(project):
    write_model(project)
    threes = {"reference": {"outputs": [f"2x{SIZE // 2}xf32=3"]}}
    project.suite(
        CASE | {"name": "derived"},
        CASE | {"name": "converted", "options": {"opset": 18}},
        CASE | threes | {"name": "written"},
        defaults={"targets": ["iree-cpu", "ort-cpu"]},
    )
    first = project.run()
    assert set(statuses(first).values()) == {"pass"} and len(first.results) == 6
    assert first["derived@ort"]["bound"] == "derived"
    write_model(project, weight=5)
    failing = {job for job, status in statuses(project.run()).items() if status != "pass"}
    assert failing == {("written", "iree-cpu"), ("written", "ort-cpu")}


@pytest.mark.slow
def test_a_compile_is_not_taken_from_the_cache_once_the_weights_change(project):
    target = {"accepts": "onnx", "compile": ["cp", "{program}", "{module}"], "compiler_files": []}
    project.write("own.yaml", repr({"targets": {"own": target}}))
    project.suite(CASE | {"targets": ["own"], "expect": "compile-only"})

    def is_cached(weight):
        write_model(project, weight)
        result = project.run("--config", "own.yaml", "--cache-dir", "cache").only
        return "own/compile" in result["cached"]

    assert [is_cached(2), is_cached(2), is_cached(5)] == [False, True, False]


@pytest.mark.slow
def test_it_travels_in_bundles_failure_folders_and_reduced_suites(project):
    write_model(project)
    wrong = {"reference": {"outputs": [f"2x{SIZE // 2}xf32=4"]}, "targets": ["ort-cpu"]}
    project.suite(CASE | wrong)
    assert project.farm("pack", "-o", "m.farm").code == 0
    shutil.rmtree(project.path / "suites")
    run = project.run("m.farm")
    assert run.only["status"] == "mismatch"
    folder = run.folder / run.only["dir"]
    assert project.call(folder / "repro.sh").code == 1
    reduced = project.farm("reduce", folder, "--out", "small")
    assert reduced.code == 0, reduced.text
    assert project.run("small/suite.yaml").only["status"] == "mismatch"


@pytest.mark.slow
def test_a_model_past_2_gb(project):
    rows = 280 << 10  # of 4 kB, in each of two tables
    size = rows << 12
    tables = [
        external(name, "m.bin", (rows, 1024), offset=at * size, length=size)
        for at, name in enumerate("ab")
    ]
    nodes = [
        helper.make_node("Cast", ["x"], ["row"], to=TensorProto.INT64),
        *(helper.make_node("Gather", [name, "row"], [f"of_{name}"]) for name in "ab"),
        helper.make_node("Add", ["of_a", "of_b"], ["y"]),
    ]
    path = project.write("suites/models/m.onnx", "")
    path.write_bytes(model_of(nodes, tables, [1], [1, 1024]).SerializeToString())
    with path.with_name("m.bin").open("wb") as data:
        data.seek(2 * size - 4096)
        data.write(np.full(1024, 7, "float32").tobytes())
    last_row = CASE | {"inputs": [f"1xf32={rows - 1}"], "targets": ["ort-cpu"]}
    sevens = {"reference": {"outputs": ["1x1024xf32=7"]}}
    project.suite(
        last_row | {"name": "whole"},
        last_row | sevens | {"name": "converted", "options": {"opset": 18}},
    )
    project.write("big.yaml", "limits: {memory: 12GiB}")
    run = project.run("-j", "1", "--config", "big.yaml")
    shutil.rmtree(run.folder / "failures")  # pytest keeps its folders, and this has the weights
    assert run["whole"]["status"] == "pass", run.text
    assert run["converted"]["status"] == "broken" and "past 2 GB" in run["converted"]["message"]
