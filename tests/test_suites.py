"""The suite format, config files and the choice of jobs."""

import json
import os
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML

from farm.config import load_config
from farm.suite.json_schema import suite_schema
from farm.suite.loader import load
from farm.suite.selection import Selection
from farm.support.exits import Mistake
from farm.support.keywords import matcher
from support import DOUBLE, FARM, ROOT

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
    assert (case.inputs[0].shape, case.inputs[0].dtype, case.tolerance[0].rtol) == (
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
    assert [c.sealed().content for c in load([folder])] == [c.sealed().content for c in clean]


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
        case_of(project, inputs=[written]).inputs[0].model_dump(exclude_defaults=True) == expected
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


def test_two_suites_of_one_name(project):
    project.suite(DOUBLE | {"name": "c"}, name="a/s")
    project.suite(DOUBLE | {"name": "c"}, name="b/s")
    done = project.farm("check")
    assert done.code == 2 and "is also named `s`" in done.err


def test_linked_folders_are_followed_once(project):
    suites = project.suite(DOUBLE | {"name": "c"}).parent
    other = project.write("other/t.yaml", (suites / "s.yaml").read_text()).parent
    (suites / "more").symlink_to(other)
    (other / "back").symlink_to(suites)
    (suites / ".#s.yaml").symlink_to("an editor's lock")
    assert [case.key for case in load([suites])] == ["t::c", "s::c"]


def test_a_folder_that_cannot_be_listed_is_never_passed_over(project):
    suites = project.suite(DOUBLE | {"name": "c"}).parent
    (suites / "more").symlink_to("moved")
    with pytest.raises(Mistake, match="suites/more: this link leads nowhere"):
        load([suites])
    (suites / "more").unlink()
    (suites / "more").mkdir(mode=0)
    # Root reads any folder, unless it gives up that right.
    humbled = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    done = project.call(*humbled, FARM, "list")
    assert (done.code, done.err) == (2, "suites/more: Permission denied\n")


def test_a_package_brings_its_linked_parts(project):
    project.write("suites/ours/__init__.py", "")
    (project.path / "suites/ours/part").symlink_to(project.write("far/deep.py", "").parent)
    case = {"name": "c", "frontend": "jax", "source": "import ours.part.deep"}
    assert "ours/part/deep.py" in load([project.suite(case)])[0].attachments


def test_a_link_does_not_hide_the_folder_that_it_leads_to(project):
    project.write("suites/ours/__init__.py", "")
    impl = project.write("suites/ours/impl/deep.py", "").parent
    (impl.parent / "compat").symlink_to(impl)
    suite = project.suite({"name": "c", "frontend": "jax", "source": "import ours.impl.deep"})
    project.write("suites/ours/impl/t.yaml", suite.read_text())
    assert {"ours/compat/deep.py", "ours/impl/deep.py"} <= set(load([suite])[0].attachments)
    assert [case.key for case in load([suite.parent])] == ["t::c", "s::c"]


def test_a_cases_content_follows_its_files_and_not_its_prose(project):
    project.write("suites/x.npy", "one")
    before = case_of(project, inputs=["@x.npy"]).sealed().content
    assert case_of(project, inputs=["@x.npy"], description="new").sealed().content == before
    project.write("suites/x.npy", "two")
    assert case_of(project, inputs=["@x.npy"]).sealed().content != before


@pytest.mark.parametrize(
    ("expression", "matches"),
    [
        ("", True),
        ("LOOP and n=2", True),
        ("loop and not (cuda or cpu)", False),
        ("x or loop and cpu", True),
        ("s::loop[n=2]@iree-cpu", True),
    ],
)
def test_keywords(expression, matches):
    assert matcher(expression)("s::loop[n=2]@iree-cpu") == matches


def test_shards_part_the_cases_whole(project):
    cases = load([project.suite(DOUBLE | {"name": "c", "matrix": {"n": list(range(60))}})])
    shards = [[c.key for c in Selection(shard=(i, 3)).in_shard(cases)] for i in (1, 2, 3)]
    assert sorted(key for shard in shards for key in shard) == sorted(case.key for case in cases)
    assert all(shards)
    assert [c.key for c in Selection(shard=(1, 3)).in_shard(cases[::-1])] == shards[0][::-1]


@pytest.mark.parametrize(
    "args",
    [
        ["-k", "nothing"],
        ["-k", "a and"],
        ["--target", "xla-cpu"],
        ["--target", "iree-gpu"],
        ["--tag", "none"],
        ["--shard", "0/2"],
        ["--profile", "night"],
        ["--retries", "-1"],
        ["-j", "0"],
        ["--require", "rocm"],
        ["--tool", "iree-compile=/no/such/file"],
        ["--tool", "iree-compil=/bin/true"],
        ["--tool", "mlir-opt=/bin/true"],
        ["--with", "=="],
        ["--with", "iree_compiler"],
        ["--with", "iree-runtime==20241104.1068"],
        ["--baseline", "suites"],
        ["--config", "missing.yaml"],
        ["missing"],
    ],
    ids=" ".join,
)
def test_a_mistake_in_the_command_runs_nothing(project, args):
    project.suite(DOUBLE | {"name": "c"})
    run = project.run(*args)
    assert (run.code, run.folder.exists()) == (2, False)
    assert run.err and "Traceback" not in run.err


def test_out_must_be_empty(project):
    project.suite(DOUBLE | {"name": "c"})
    assert project.farm("run", "--out", "suites").code == 2
    assert [path.name for path in (project.path / "suites").iterdir()] == ["s.yaml"]


def test_list_imports_no_compiler(project):
    done = project.call(sys.executable, "-X", "importtime", "-m", "farm", "list")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert "traps::i64_stays_wide@xla-cpu" in done.out.splitlines()
    assert "pydantic" in imported and not imported & {"numpy", "jax", "torch", "torch_mlir", "iree"}


def test_config_files_extend_profiles_and_each_other(project):
    project.write("ci/base.yaml", "extends: gate\ncache: {dir: store}\nlimits: {timeout: 5}")
    config = load_config(
        file=project.write("mine.yaml", "extends: ci/base.yaml\nlimits: {memory: 1GiB}")
    )
    assert (config.profile, config.retries) == ("gate", 1)
    assert (config.limits.timeout, config.limits.memory) == (5, 1 << 30)
    assert config.cache.dir == project.path / "ci/store"


def test_mistakes_in_a_config(project):
    with pytest.raises(Mistake) as caught:
        load_config(file=project.write("c.yaml", "retrys: 1\nlimits:\n  timeuot: 5\n  log: lots\n"))
    found = [line.rpartition("c.yaml:")[2] for line in caught.value.args]
    assert found[:2] == [
        "1: retrys: unknown key; did you mean `retries`?",
        "3: limits.timeuot: unknown key; did you mean `timeout`?",
    ]
    assert found[2].startswith("4: limits.log: ")


def test_a_config_cannot_name_a_tool_in_vain(project):
    text = "toolchains:\n  mine:\n    tools:\n      iree_compile: a\n      mlir: b\n      my-opt: c"
    with pytest.raises(Mistake) as caught:
        load_config(file=project.write("c.yaml", text))
    misspelt, built_in = (line.rpartition("c.yaml:")[2] for line in caught.value.args)
    assert misspelt.startswith("4: ") and "did you mean `iree-compile`?" in misspelt
    assert built_in.startswith("5: ") and "built in" in built_in


def test_the_published_schema_is_current_and_fits_the_suites():
    schema = suite_schema()
    assert json.loads((ROOT / "docs/suite.schema.json").read_text()) == schema
    validator = jsonschema.Draft202012Validator(schema)
    for path in (ROOT / "suites").glob("*.yaml"):
        validator.validate(YAML(typ="safe").load(path))
    assert not validator.is_valid({"cases": [{"name": "c", "tolerence": {}}]})
    assert not validator.is_valid({"cases": [{"name": "c", "targets": ["iree-gpu"]}]})
