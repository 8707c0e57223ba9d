"""The suite format."""

import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from farm.suite.json_schema import suite_schema
from farm.suite.loader import load
from farm.support.exits import Mistake
from harness import DOUBLE, ROOT

pytestmark = pytest.mark.quick

SUITE = """\
description: größe
defaults: &shared
  frontend: jax
  tags: [loops]
  tolerance: {rtol: 1e-5}
cases:
  - &first
    name: one
    tags: [small]
    source: |
      def main(x):
          return x * ${by} if ${flag} else "$${literal}"
    matrix: {by: [2, 3], flag: [true], dtype: [float32]}
    env: {VERSION: 3.10, BY: "${by}"}
    inputs:
      - {shape: ["${by}"], dtype: "${dtype}", start: 1}
  - <<: *first
    name: two
    targets: [iree-cpu]
"""


def mistakes(project, text):
    with pytest.raises(Mistake) as caught:
        load([project.write("s.yaml", text)])
    return [line.rpartition("s.yaml:")[2] for line in caught.value.args]


def case_of(project, **keys):
    return load([project.suite(DOUBLE | {"name": "c"} | keys)])[0]


def test_defaults_matrices_and_placeholders(project):
    cases = load([project.write("s.yaml", SUITE)])
    assert cases[0].job_ids == [
        f"s::one[by=2,dtype=float32,flag=true]@{target}"
        for target in ("xla-cpu", "xla-cuda", "iree-cpu", "iree-cuda")
    ]
    assert cases[3].job_ids == ["s::two[by=3,dtype=float32,flag=true]@iree-cpu"]
    case = cases[1]
    assert case.source.endswith('return x * 3 if True else "${literal}"\n')
    assert (case.tags, case.env) == (("loops", "small"), {"VERSION": "3.10", "BY": "3"})
    (call,) = case.calls
    assert (call.inputs[0].shape, call.inputs[0].dtype, call.tolerance.rtol) == (
        (3,),
        "f32",
        1e-5,
    )


def test_placeholders_are_filled_in_one_pass(project):
    assert case_of(project, source="${a} ", matrix={"a": ["${b}"], "b": [1]}).source == "${b} "


@pytest.mark.parametrize(
    "saved",
    [
        SUITE.encode("utf-8-sig"),
        SUITE.replace("\n", "\r\n").encode(),
        SUITE.encode("utf-16"),
        f"---\n{SUITE}...\n".encode(),
    ],
    ids=["bom", "crlf", "utf-16", "markers"],
)
def test_a_file_as_editors_save_it_reads_the_same(project, saved):
    (folder := project.path / "my süites").mkdir()
    (folder / "s.yml").write_bytes(saved)
    clean = load([project.write("s.yaml", SUITE)])
    assert [c.content for c in load([folder])] == [c.content for c in clean]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2x2xi32=[1,2][3,4]", {"shape": (2, 2), "dtype": "i32", "values": ("1", "2", "3", "4")}),
        ("i64=7", {"shape": (), "dtype": "i64", "values": ("7",)}),
        ("2x3xcomplex64=random", {"shape": (2, 3), "dtype": "complex64"}),
        ("0xbool=", {"shape": (0,), "dtype": "i1", "values": ()}),
        (
            {"shape": [1, 2], "dtype": "uint8", "values": [[0, 255]]},
            {"shape": (1, 2), "dtype": "ui8", "values": ("0", "255")},
        ),
    ],
)
def test_tensors(project, written, expected):
    assert (
        case_of(project, inputs=[written]).calls[0].inputs[0].model_dump(exclude_defaults=True)
        == expected
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"inputs": ["2x3xf32"]}, "=random"),
        ({"inputs": ["3xi32=1 2"]}, "2 values for 3 elements"),
        ({"inputs": ["i8=128"]}, "out of the range of i8"),
        ({"inputs": ["f16=1e9"]}, "out of the range of f16"),
        ({"inputs": ["i32=1.5"]}, "not a value of i32"),
        ({"inputs": ["2xflaot32=1"]}, "did you mean `float32`"),
        ({"inputs": ["@missing.npy"]}, "there is no file"),
        ({"inputs": ["100000x100000xf64=random"]}, "past the limit"),
        ({"inputs": [{"shape": [2, 1], "dtype": "i8", "values": [[1, 2]]}]}, "nesting"),
        ({"inputs": [{"shape": [2], "dtype": "i8", "values": 1, "start": 1}]}, "keep one"),
        ({"inputs": [{"shape": [2], "dtype": "i8", "dynamic": [1]}]}, "rank 1"),
        ({"reference": {"outputs": ["3xi32=random"]}}, "cannot be random"),
        ({"reference": {"outptus": []}}, "did you mean `outputs`"),
        ({"reference": "eager"}, "no eager mode"),
        ({"frontend": "mlir", "reference": None}, "give the case a `reference`"),
        ({"frontend": "mlir", "targets": ["xla-cpu"]}, "XLA reads StableHLO"),
        ({"targets": []}, "must not be empty"),
        ({"file": "also.mlir"}, "exactly one of"),
        ({"matrix": {"n": []}}, "not an empty one"),
        ({"matrix": {"n": [1, "1"]}}, "repeats a value"),
        ({"matrix": {name: list(range(100)) for name in "abcd"}}, "past the limit"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "0"}}, "chooses the device"),
        ({"env": {"JAX_PLATFORMS": "cpu"}}, "chooses the device"),
        ({"flags": {"iree": ["--iree-hal-target-backends=vmvx"]}}, "change the target"),
        ({"expect": {"error": "("}}, "not a regular expression"),
        ({"expect": "compile_only"}, "did you mean `compile-only`"),
        ({"tolerance": {"atol": -1}}, "greater than or equal to 0"),
        ({"passes": [{"tool": "mlir", "args": ["--cse"]}]}, "takes a `pipeline`"),
    ],
)
def test_a_mistake_in_a_case(project, keys, words):
    with pytest.raises(Mistake) as caught:
        case_of(project, **keys)
    (only,) = caught.value.args
    assert words in only


def test_all_mistakes_come_in_one_go_with_line_key_and_advice(project):
    text = """\
        defaults:
          frontend: jxa
        cases:
          - name: a
            source: x
            source: y
            tolerence: {rtol: 1}
          - name: a
            frontend: jax
            source: ${dtpye}
            matrix: {dtype: [i32, f32]}
            targets: [iree-cpu, iree-gpu]
        known:
          - {case: b*, status: mismatch, stage: compare, reason: r}
          - {case: a, status: crash, stage: compile, reason: r}
        """
    assert mistakes(project, text) == [
        "2: defaults.frontend: `jxa` is not allowed here; did you mean `jax`?",
        "6: source: this key is repeated",
        "7: cases[0].tolerence: unknown key; did you mean `tolerance`?",
        "8: cases[1].name: line 4 has a case of this name",
        "10: cases[1].source: unknown placeholder `${dtpye}` (`$${` escapes);"
        " did you mean `dtype`?",
        "12: cases[1].targets[1]: `iree-gpu` is not allowed here; did you mean `iree-cpu`?",
        "14: known[0].case: `b*` matches no case; choose from a",
        "15: known[1]: a known crash needs `match`, or it would hide any other",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "a suite is a mapping"),
        ("cases: []", "must not be empty"),
        ("cases:\n\t- name: a", "2: not valid YAML: a tab indents"),
        ("description:\xa0a\ncases: []", "1: not valid YAML: this line has a no-break space"),
        ("```yaml\ncases: []\n```", "1: not valid YAML: this line is a Markdown fence"),
        ("cases: [{name: a, frontend: JAX, source: b}]", "did you mean `jax`?"),
        ("cases: [7]", "must be a mapping"),
        ("cases: &a [*a]", "an alias holds itself"),
        ("cases: " + "[" * 700, "nested too deeply"),
        ("cases:\n" + "- " * 1_000_000, "nest"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "aliases expand",
        ),
        ("#" * (9 << 20), "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_suite(project, text, words):
    assert words in mistakes(project, text)[0]


def test_a_cases_content_follows_its_files_and_not_its_prose(project):
    project.write("suites/x.npy", "one")
    before = case_of(project, inputs=["@x.npy"]).content
    assert case_of(project, inputs=["@x.npy"], description="new").content == before
    project.write("suites/x.npy", "two")
    assert case_of(project, inputs=["@x.npy"]).content != before


def test_the_published_schema_is_current_and_fits_the_suites():
    schema = suite_schema()
    assert json.loads((ROOT / "docs/suite.schema.json").read_text()) == schema
    validator = jsonschema.Draft202012Validator(schema)
    for path in (ROOT / "suites").glob("*.yaml"):
        validator.validate(YAML(typ="safe").load(path))
    assert not validator.is_valid({"cases": [{"name": "c", "tolerence": {}}]})
    assert not validator.is_valid({"cases": [{"name": "c", "targets": ["iree-gpu"]}]})
