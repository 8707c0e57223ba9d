import shutil
from pathlib import Path

import pytest

from farm.config import load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.support.files import mark
from harness import DOUBLE

COMPILE = "iree-cpu/compile"


@pytest.fixture
def cached(project):
    """Runs a case, and says whether its compile step came from the project's own cache."""

    def run(*args, ambient=None, **keys):
        project.suite(DOUBLE | {"name": "c"} | keys)
        result = project.run("--cache-dir", "cache", *args, env=ambient).only
        assert result["status"] == "pass", result["message"]
        return any(step.endswith("/compile") for step in result["cached"])

    return run


def test_any_change_to_what_the_compiler_sees_is_a_miss(cached):
    assert (cached(), cached(), cached(name="another")) == (False, True, True)
    assert not cached(source=DOUBLE["source"] + "\n")
    assert not cached(flags={"iree": ["--iree-opt-const-eval=false"]})
    assert not cached(env={"ANYTHING": "1"})
    assert not cached(ambient={"IREE_ANYTHING": "1"})
    assert not cached("--no-cache")
    assert cached()


def test_a_change_of_the_compilers_library_alone_is_a_miss(project, cached):
    real = Path(open_toolchain(load_config()).find("iree-compile")).parent
    (build := project.path / "build").mkdir()
    for name in ("iree-compile", "iree-lld", "libIREECompiler.so"):
        shutil.copy(real / name, build)
    own = ("--tool", f"iree-compile={build}/iree-compile")
    assert (cached(*own), cached(*own)) == (False, True)
    with open(build / "libIREECompiler.so", "ab") as library:
        library.write(b"rebuilt")
    assert not cached(*own)
    shutil.rmtree(build)


def test_a_script_and_a_flag_that_names_a_file_are_never_cached(project, cached):
    script = project.tool(
        "wrapper", f'exec {open_toolchain(load_config()).find("iree-compile")} "$@"'
    )
    assert not any(cached("--tool", f"iree-compile={script}") for _ in range(2))
    flags = {"iree": [f"--iree-hal-dump-executable-sources-to={project.path}/dump"]}
    assert not any(cached(flags=flags) for _ in range(2))


def modules(project):
    """The entries of compiles. Those of a case's few inputs and outputs are far smaller."""
    return [entry for entry in project.path.glob("cache/steps/*") if entry.stat().st_size > 3000]


def test_a_cached_job_still_executes_and_can_fail(project):
    case = DOUBLE | {"name": "c", "targets": ["iree-cpu", "xla-cpu"]}
    project.suite(case)
    assert project.run("--cache-dir", "cache").code == 0
    project.suite(case | {"inputs": ["3xi32=1 2 4"]})
    for result in project.run("--cache-dir", "cache").results.values():
        assert result["status"] == "mismatch" and f"{result['target']}/compile" in result["cached"]


def test_xla_is_not_served_a_module_for_other_sizes(cached):
    source = DOUBLE["source"].replace("3xi32", "?xi32")
    for size in (3, 5):
        tensors = {"inputs": [f"{size}xi32=1"], "reference": {"outputs": [f"{size}xi32=2"]}}
        assert not cached(source=source, targets=["xla-cpu"], **tensors)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:999] + b"?" * 9 + b[1008:], bytes.swapcase]
)
def test_a_damaged_entry_is_a_miss(project, cached, damage):
    cached()
    (entry,) = modules(project)
    entry.write_bytes(damage(entry.read_bytes()))
    assert (cached(), cached()) == (False, True)


def test_equal_ir_compiles_once_and_the_cache_keeps_to_its_size(project):
    project.suite(DOUBLE | {"name": "c", "matrix": {"n": [1, 2, 3, 4]}})
    run = project.run("--cache-dir", "cache", "-j", "4")
    assert sum(COMPILE not in result["cached"] for result in run.results.values()) == 1
    (entry,) = modules(project)
    project.write("small.yaml", f"cache: {{dir: cache, max_size: {entry.stat().st_size * 5 // 2}}}")
    project.suite(
        DOUBLE | {"name": "c", "source": DOUBLE["source"] + "// ${n}", "matrix": {"n": [1, 2, 3]}}
    )
    project.run("--config", "small.yaml")
    assert len(modules(project)) == 2 and not entry.exists()
    stored = len(list(project.path.glob("cache/steps/*.zip")))
    assert f"steps: {stored} " in project.farm("cache", "--cache-dir", "cache").out
    project.write("cache/mine.txt", "not the farm's")
    assert "steps: 0 " in project.farm("cache", "clear", "--cache-dir", "cache").out
    assert [path.name for path in project.path.glob("cache/*")] == ["mine.txt"]


def test_neither_pruning_nor_clearing_deletes_what_the_farm_did_not_make(project):
    names = ["steps/notes.txt", f"steps/{'0' * 64}.zip", f"digests/{'0' * 64}", "built/npu/a.o"]
    mine = [project.write(f"shared/{name}", "mine") for name in [*names, "toolchains/gcc/cc"]]
    project.write("tiny.yaml", "cache: {dir: shared, max_size: 1}")
    project.suite(DOUBLE | {"name": "c"})
    assert project.run("--config", "tiny.yaml").code == 0
    mark(project.path / "shared/built/made")
    assert "Left shared/built/npu" in project.farm("cache", "clear", "--cache-dir", "shared").out
    assert {path for path in project.path.glob("shared/**/*") if path.is_file()} == set(mine)
