"""`farm import` of torch-mlir, IREE and JAX. The checkouts are small ones, made here."""

import pytest

TESTS = "tm/projects/pt1/python/torch_mlir_e2e_test"
HARNESS = {
    "__init__": "",
    "annotations": """
        TORCH_MLIR_ARG_ANNOTATIONS_ATTR_NAME = "shapes"
        def export(method): return method
        def annotate_args(shapes): return lambda method: setattr(method, "shapes", shapes) or method
        """,
    "registry": """
        from types import SimpleNamespace
        GLOBAL_TEST_REGISTRY = []
        def register_test_case(module_factory, timeout_seconds=60):
            test = dict(program_factory=module_factory, timeout_seconds=timeout_seconds)
            return lambda f: GLOBAL_TEST_REGISTRY.append(SimpleNamespace(**test, invoke=f))
        """,
    "framework": """
        from types import SimpleNamespace
        from multiprocess import set_start_method
        def generate_golden_trace(test):
            module, calls = test.program_factory(), []
            def forward(*inputs):
                output = module(*inputs)
                calls.append(SimpleNamespace(symbol="forward", inputs=inputs, output=output))
                return output
            test.invoke(SimpleNamespace(forward=forward), None)
            return calls
        """,
    "test_suite/small": """
        # Its licence.

        import torch
        import absent_package
        from torch_mlir_e2e_test.annotations import annotate_args, export
        from torch_mlir_e2e_test.registry import register_test_case

        FACTOR = 2

        class Rows(torch.nn.Module):
            @export
            @annotate_args(
                [None, ([-1, -1], torch.float32, True)]
            )
            def forward(self, x):
                return x @ torch.full((3, 3), FACTOR, dtype=x.dtype)  # which fixes a size

        class Calling(torch.nn.Module):
            def __init__(self, function):
                super().__init__()
                self.function = function
            def forward(self, x):
                return self.function(x)

        @register_test_case(module_factory=lambda: Rows())
        def Rows_twice(module, tu):
            module.forward(module.forward(torch.rand(2, 3)))

        @register_test_case(module_factory=lambda: Calling(lambda x: (x.size(0), 0.5, True, -x)))
        def Scalars(module, tu):
            module.forward(torch.rand(4))

        @register_test_case(module_factory=lambda: Calling(lambda x: x.item()))
        def Item(module, tu):
            module.forward(torch.tensor(3))

        @register_test_case(module_factory=lambda: Calling(lambda x: int(x) + 1))
        def Converted(module, tu):
            module.forward(torch.tensor(3))

        class Broadcast(torch.nn.Module):
            @annotate_args([None, ([-1], torch.float32, True), ([-1], torch.float32, True)])
            def forward(self, x, y):
                return torch.logaddexp(x, y)

        @register_test_case(module_factory=lambda: Broadcast())
        def Spread(module, tu):
            module.forward(torch.rand(4), torch.rand(1))

        class Branching(torch.nn.Module):
            @annotate_args([None, ([-1], torch.float32, True)])
            def forward(self, x):
                return x if x.sum() > 0 else -x

        @register_test_case(module_factory=lambda: Branching())
        def Branch(module, tu):
            module.forward(torch.rand(4))

        @register_test_case(module_factory=lambda: Calling(lambda x: torch.rand_like(x).mean()))
        def Draws(module, tu):
            module.forward(torch.rand(4))

        @register_test_case(module_factory=lambda: Calling(absent_package.f))
        def Needy(module, tu):
            module.forward(torch.rand(4))

        @register_test_case(module_factory=lambda: Rows(), timeout_seconds=1)
        def Endless(module, tu):
            while True: pass

        @register_test_case(module_factory=lambda: Rows())
        def Aborts(module, tu):
            __import__("os").abort()
        """,
}
LISTS = """
    from torch_mlir._version import torch_version_for_comparison, version
    FX_IMPORTER_XFAIL_SET = {"Scalars", "Gone"}
    FX_IMPORTER_CRASHING_SET = set()
    if torch_version_for_comparison() > version.parse("2.0"):
        FX_IMPORTER_CRASHING_SET = {"Branch"}
    """


def statuses(done):
    return {id.partition("::")[2]: line["status"] for id, line in done.results.items()}


@pytest.mark.slow
def test_torch_mlir(project):
    for name, text in HARNESS.items():
        project.write(f"{TESTS}/{name}.py", text.removeprefix("\n"))
    project.write("tm/projects/pt1/e2e_testing/xfail_sets.py", LISTS)
    done = project.farm("import", "torch-mlir", "tm", "--out", "out")
    assert done.code == 0 and "pass     torch-mlir-small::Scalars" in done.out, done.text
    refused = (project.path / "out/refused.tsv").read_text()
    for reason in ("Needy\tit needs absent_package", "Endless\tit does not end", "Aborts\tSIGABRT"):
        assert reason in refused
    assert "Branch/dynamic\twith unknown sizes, torch.export raises" in refused
    program = (project.path / "out/torch-mlir-small/Rows_twice/program.py").read_text()
    assert program.startswith("# Its licence.") and "# which fixes a size" in program
    assert "Calling" not in program and "e2e" not in program
    assert [path.parent.name for path in project.path.glob("out/*/*/expected")] == ["Draws"]
    assert not list((project.path / "tm").rglob("__pycache__"))

    (project.path / "tm").rename(project.path / "gone")
    known = "--known", "out/linalg-cpu.known.yaml"
    run = project.run("out", "--target", "linalg-cpu", "-k", "not Draws", "--keep", *known)
    assert run.code == 0, run.text
    assert statuses(run) == {
        "Rows_twice@linalg-cpu": "pass",
        "Rows_twice/dynamic@linalg-cpu": "pass",
        "Spread@linalg-cpu": "pass",
        "Spread/dynamic@linalg-cpu": "pass",
        "Scalars@linalg-cpu": "pass",
        "Item@linalg-cpu": "pass",
        "Converted@linalg-cpu": "pass",
        "Branch@linalg-cpu": "error",
    }
    assert run["Branch"]["reason"] == "in torch-mlir's FX_IMPORTER_CRASHING_SET"
    (imported,) = (run.folder / run["twice/dynamic"]["dir"]).glob("ir-*/0-import.mlir")
    assert "tensor<?x3xf32>" in imported.read_text()
    assert project.farm("check", "out").code == 0  # the known file is passed over
    assert project.run("out", "--target", "iree-cpu", "-k", "Scalars").only["status"] == "pass"


BUILD = r"""
    load("//some:rules.bzl", "enforce_glob", "iree_check_single_backend_test_suite")
    package(features = [])
    SRCS = enforce_glob(["sums.mlir"], include = ["*.mlir"])
    iree_lit_test_suite(name = "lit", srcs = ["printed.mlir"])
    [iree_check_single_backend_test_suite(
        name = "on_%s" % backend,
        srcs = SRCS,
        compiler_flags = ["--iree-llvmcpu-target-cpu=generic"] if backend == "llvm-cpu" else [],
        driver = "local-task",
        target_backend = backend,
    ) for backend in ["llvm-cpu", "vmvx", "metal-spirv"]]
    iree_check_single_backend_test_suite(
        name = "built_only",
        srcs = glob(["s*.mlir"]),
        compiler_flags = ["--iree-preprocessing-pass-pipeline=builtin.module\\(cse\\)"],
        target_backend = "vmvx",
    )
    """
SUMS = """
    func.func private @twice(%x: tensor<2xi32>) -> tensor<2xi32> {
      %y = arith.addi %x, %x : tensor<2xi32>
      return %y : tensor<2xi32>
    }
    // A brace in a comment: }
    func.func @right() attributes {note = "}"} {
      %x = util.unfoldable_constant dense<[1, 2]> : tensor<2xi32>
      %y = call @twice(%x) : (tensor<2xi32>) -> tensor<2xi32>
      check.expect_eq_const(%y, dense<[2, 4]> : tensor<2xi32>) : tensor<2xi32>
      return
    }
    func.func @wrong() {
      %x = util.unfoldable_constant dense<[1, 2]> : tensor<2xi32>
      check.expect_eq_const(%x, dense<[2, 4]> : tensor<2xi32>) : tensor<2xi32>
      return
    }
    func.func @unreadable() {
      check.expect_the_future {a = affine_set<(d0) : (d0 >= 0)>}
    }
    """


def test_iree(project):
    for name, text in {"BUILD.bazel": BUILD, "sums.mlir": SUMS, "printed.mlir": ""}.items():
        project.write(f"iree/tests/e2e/small/{name}", text)
    assert project.farm("import", "iree", "iree", "--out", "out").code == 0
    refused = (project.path / "out/refused.tsv").read_text()
    assert "printed\tno check rule" in refused and "back end metal-spirv" in refused
    assert "target-cpu=generic" in (project.path / "out/iree-small.yaml").read_text()
    assert statuses(project.run("out", "-k", "right or iree-cpu")) == {
        "sums.right@iree-cpu": "pass",
        "sums.right@iree-vmvx": "pass",
        "sums.right/built_only@iree-vmvx": "compiled",
        "sums.wrong@iree-cpu": "mismatch",
        "sums.unreadable@iree-cpu": "error",
    }


@pytest.mark.parametrize("name", ["iree", "torch-mlir"])
def test_a_folder_that_is_no_checkout(project, name):
    project.write("other/a.txt", "")
    done = project.farm("import", name, "other", "--out", "out")
    assert done.code == 2 and "not a checkout of" in done.err


def test_jax(project):
    done = project.farm("import", "jax", "-k", "top_k and not approx", "--out", "out")
    assert done.code == 0, done.text
    chosen = project.farm("list", "out", "-k", "float32 and xla-cpu").out.split()[0]
    assert chosen.startswith("jax-top_k::") and len(chosen) < 100
    assert project.run("out", "--id", chosen).only["status"] == "pass"


def test_a_jax_harness_with_no_one_answer_is_refused(project):
    done = project.farm("import", "jax", "-k", "reduce_window_add", "--out", "out")
    refused = (project.path / "out/refused.tsv").read_text().splitlines()
    assert done.code == 0 and refused
    assert all("initvalue_1" in line and "no one right answer" in line for line in refused)
