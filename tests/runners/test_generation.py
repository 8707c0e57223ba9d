"""Generated StableHLO is valid and has one right answer, and shrinks to what its fault needs."""

import json
import os
import re
import subprocess
import sys

import pytest
from jaxlib.mlir.dialects import stablehlo as dialect
from pydantic import TypeAdapter

from farm.suite.tensors import TensorSpec
from farm_runners.calls.inputs import make
from farm_runners.generation import stablehlo as runner
from farm_runners.generation.dice import Dice
from farm_runners.generation.exactness import Undefined
from farm_runners.generation.stablehlo import StablehloDraft
from farm_runners.generation.stablehlo.builder import Builder
from farm_runners.generation.stablehlo.program import EMPTY, StablehloProgram, nested_in
from farm_runners.generation.stablehlo.rules.table import WEIGHTED_RULES
from farm_runners.protocol.dtypes import DTYPES
from harness import ROOT

WITH_EFFECTS_OR_DEVICES = {
    *("infeed", "outfeed", "send", "recv", "rng", "custom_call", "async_start", "async_done"),
    *("all_gather", "all_reduce", "all_to_all", "collective_broadcast", "collective_permute"),
    *("reduce_scatter", "cross-replica-sum", "partition_id", "replica_id"),
}


def described(*inputs):
    tensors = map(TypeAdapter(TensorSpec).validate_python, inputs)
    return [tensor.model_dump(exclude_none=True) for tensor in tensors]


def function(body, *inputs):
    """A `main` that takes %0, %1 and so on. `body` must define %y, and end in its type."""
    types = [f"tensor<{each.partition('=')[0]}>" for each in inputs]
    arguments = ", ".join(f"%{at}: {kind}" for at, kind in enumerate(types))
    result = re.findall(r"tensor<[^>]*>", body)[-1]
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"


def test_a_seed_gives_the_same_programs_in_any_process_and_any_batch():
    here = runner.generate(seed=7, numbers=list(range(12)), is_dynamic=False)
    script = (
        "import json; from farm_runners.generation.stablehlo import generate;"
        "print(json.dumps(generate(seed=7, numbers=[11, 5], is_dynamic=False)))"
    )
    env = os.environ | {"PYTHONHASHSEED": "99"}
    there = subprocess.check_output([sys.executable, "-c", script], env=env)
    assert json.loads(there) == json.loads(json.dumps([here[11], here[5]]))
    assert len({program["source"] for program in here}) == 12
    assert runner.generate(seed=8, numbers=[0], is_dynamic=False) != here[:1]


def test_the_rules_cover_the_dialect_and_the_manual_lists_the_rest():
    written = {"return"}
    with StablehloDraft.session():
        for number, rule in enumerate(WEIGHTED_RULES):
            successes = 0
            for attempt in range(60 if rule.weight >= 3 else 8):
                program = StablehloProgram(EMPTY, "main", [], is_strict=True)
                dice = Dice(f"{number}/{attempt}", list(DTYPES), is_dynamic=False)
                rules = [WEIGHTED_RULES[0].write]  # for the regions of loops and branches
                builder = Builder(dice=dice, program=program, rules=rules, block=program.block)
                if builder.attempt(rule.write):
                    successes += 1
                    written |= {op.name.partition(".")[2] for op in nested_in(program.function)}
            assert successes, rule
    classes = [each for each in vars(dialect).values() if hasattr(each, "OPERATION_NAME")]
    wanted = {each.OPERATION_NAME.partition(".")[2] for each in classes} - WITH_EFFECTS_OR_DEVICES
    manual = (ROOT / "docs/fuzzing.md").read_text().partition("## What is generated")[2]
    assert len(wanted & written) >= 0.9 * len(wanted)
    assert f"{len(wanted & written)} of the {len(wanted)} operations" in manual
    assert [name for name in wanted - written if f"`{name}`" not in manual] == []


def test_a_dynamic_program_has_inputs_of_unknown_size():
    for program in runner.generate(seed=1, numbers=list(range(6)), is_dynamic=True):
        assert "?" in program["source"].splitlines()[0]
        assert (
            any(each.get("dynamic") for each in program["inputs"])
            or "dynamic_" in program["source"]
        )
    for program in runner.generate(seed=1, numbers=list(range(6)), is_dynamic=False):
        assert "?" not in program["source"]


SUM = """%y = stablehlo.reduce(%0 init: %1) applies stablehlo.{} across dimensions = [0]
  : ({}, {}) -> {}"""
SCATTER = """%y = "stablehlo.scatter"(%0, %1, %2) <{scatter_dimension_numbers = #stablehlo.scatter<
  update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>): stablehlo.return %b : tensor<i32>
}) : (tensor<3xi32>, tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>"""
FLOOR = "%x = stablehlo.{} %0, %1 : tensor<f32>\n%y = stablehlo.floor %x : tensor<f32>"


def reduction(name, size, dtype):
    return SUM.format(name, f"tensor<{size}x{dtype}>", *[f"tensor<{dtype}>"] * 2)


@pytest.mark.parametrize(
    ("body", "defined", "undefined", "why"),
    [
        ("%y = stablehlo.add %0, %1 : tensor<i8>", "i8=100; i8=27", "i8=100; i8=28", "overflows"),
        ("%y = stablehlo.subtract %0, %1 : tensor<ui8>", "ui8=2; ui8=2", "ui8=1; ui8=2", "overf"),
        ("%y = stablehlo.divide %0, %1 : tensor<i32>", "i32=1; i32=2", "i32=1; i32=0", "left open"),
        (
            "%y = stablehlo.remainder %0, %1 : tensor<i8>",
            "i8=-127; i8=-1",
            "i8=-128; i8=-1",
            "overf",
        ),
        ("%y = stablehlo.shift_left %0, %1 : tensor<i8>", "i8=1; i8=7", "i8=1; i8=8", "too far"),
        ("%y = stablehlo.power %0, %1 : tensor<i32>", "i32=2; i32=0", "i32=2; i32=-1", "negative"),
        ("%y = stablehlo.convert %0 : (tensor<i32>) -> tensor<i8>", "i32=127", "i32=128", "overf"),
        (
            "%y = stablehlo.convert %0 : (tensor<i32>) -> tensor<bf16>",
            "i32=256",
            "i32=257",
            "inexact",
        ),
        ("%y = stablehlo.convert %0 : (tensor<f32>) -> tensor<i32>", "f32=1.5", "f32=nan", "open"),
        (
            "%y = stablehlo.atan2 %0, %1 : tensor<f32>",
            "f32=1; f32=-1",
            "f32=0; f32=-1",
            "sign of a",
        ),
        ("%y = stablehlo.multiply %0, %0 : tensor<f16>", "f16=0.5", "f16=0.001", "subnormal"),
        ("%y = stablehlo.log %0 : tensor<f32>", "f32=2", "f32=-2", "not finite"),
        (FLOOR.format("multiply"), "f32=1.5; f32=3", "f32=0.1; f32=10", "rounding would decide"),
        (reduction("add", 3, "i8"), "3xi8=50 50 -20; i8=0", "3xi8=100 100 -100; i8=0", "overflows"),
        (reduction("maximum", 2, "i32"), "2xi32=1 2; i32=-9", "2xi32=1 2; i32=9", "no identity"),
        (SCATTER, "3xi32=0; 1xi32=3; 2xi32=1", "3xi32=0; 1xi32=2; 2xi32=1", "partly out of bounds"),
    ],
)
def test_what_the_specification_leaves_open_is_rejected(body, defined, undefined, why):
    def read(inputs):
        inputs = inputs.split("; ")
        arrays = [make(spec, "") for spec in described(*inputs)]
        with StablehloDraft.session():
            return StablehloDraft.read(function(body, *inputs), "main", arrays, True).finish([])

    assert read(defined).size
    with pytest.raises(Undefined, match=why):
        read(undefined)


def shrunk(tmp_path, source, inputs, holds):
    """Apply each edit after which `holds` is true of the text, as the shrinker does."""
    file = tmp_path / "program.mlir"
    file.write_text(source)
    current, tried = {"inputs": described(*inputs)}, []
    while simpler := runner.simpler(
        tried=tried, program=file, entry="main", inputs=current["inputs"]
    ):
        if holds(simpler["source"]):
            current = simpler
            file.write_text(simpler["source"])
        else:
            tried.append(simpler["edit"])
    return current


def test_only_what_a_fault_needs_is_left_among_the_traits(tmp_path):
    inputs = ("7x9xui8=200", "ui8=1")
    pad = (
        "%y = stablehlo.pad %0, %1, low = [-1, 2], high = [1, 0], interior = [0, 1]"
        " : (tensor<7x9xui8>, tensor<ui8>) -> tensor<7x19xui8>"
    )
    small = shrunk(tmp_path, function(pad, *inputs), inputs, lambda text: "-1" in text)
    assert small["traits"] == ["pad", "pad: negative padding"]
    assert "(tensor<2x2xi32>, tensor<i32>) -> tensor<1x2xi32>" in small["source"]


LOOP = """%r:3 = stablehlo.while(%i = %0, %v = %1, %w = %1)
  : tensor<i32>, tensor<4xf32>, tensor<4xf32>
cond {
  %three = stablehlo.constant dense<3> : tensor<i32>
  %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.return %more : tensor<i1>
} do {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %next = stablehlo.add %i, %one : tensor<i32>
  %turned = stablehlo.reverse %v, dims = [0] : tensor<4xf32>
  %negated = stablehlo.negate %turned : tensor<4xf32>
  %other = stablehlo.abs %w : tensor<4xf32>
  stablehlo.return %next, %negated, %other : tensor<i32>, tensor<4xf32>, tensor<4xf32>
}
%y = stablehlo.floor %r#1 : tensor<4xf32>"""


def test_a_loop_is_emptied_of_the_rest_and_never_made_endless(tmp_path):
    inputs = ("i32=0", "4xf32=1 2 3 4")
    source = function(LOOP, *inputs)
    small = shrunk(tmp_path, source, inputs, lambda text: "while" in text and "reverse" in text)
    assert set(small["dtypes"]) == {
        f"stablehlo.{name}" for name in ("while", "compare", "constant", "add", "reverse", "floor")
    }
    unwrapped = shrunk(tmp_path, source, inputs, lambda text: "reverse" in text)
    assert "while" not in unwrapped["source"] and "reverse" in unwrapped["source"]


def test_a_dropped_operation_becomes_an_input_with_its_very_values(tmp_path):
    body = "%x = stablehlo.negate %0 : tensor<2xi32>\n%y = stablehlo.popcnt %x : tensor<2xi32>"
    file = tmp_path / "program.mlir"
    file.write_text(function(body, "2xi32=1 2"))
    second = runner.keeping(kept=[1], program=file, entry="main", inputs=described("2xi32=1 2"))
    assert (second["traits"], second["inputs"][0]["values"]) == (["popcnt"], ["-1", "-2"])


def test_a_program_that_cannot_be_taken_apart_is_left_alone(tmp_path):
    file = tmp_path / "program.mlir"
    file.write_text("func.func @main() { npu.launch }")
    assert runner.study(program=file, entry="main", inputs=[]) is None
