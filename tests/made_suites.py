"""Suites whose jobs end in several ways, for the tests of whole runs."""

from harness import COPY, DOUBLE

SUITE = """\
# Kept: this comment, and the odd layout.
defaults: {frontend: stablehlo,   targets: [iree-cpu]}
cases:
- name: doubled   # and this one
  source: |
    func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
      %y = stablehlo.add %x, %x : tensor<3xi32>
      return %y : tensor<3xi32>
    }
  matrix: {n: [1, 2]}
  passes: [{tool: my-opt, args: ['${n}']}]
  inputs: [3xi32=1 2 3]
  reference: {outputs: [3xi32=2 4 6]}
"""


def aborting(words, when="true"):
    line = f"my-opt: /src/Fold.cpp:7: void fold(): Assertion \\`{words}' failed."
    return f'if {when}; then echo "{line}" >&2; kill -ABRT $$; fi; {COPY}'


def verdicts(run):
    return {id: result["verdict"] for id, result in run.results.items()}


def mixed(project, count=3):
    """Passing, failing, known and only compiled jobs."""
    project.tool("my-opt", aborting("x"))
    crashes = DOUBLE | {"passes": [{"tool": "my-opt"}]}
    known = {"case": "known", "status": "crash", "stage": "passes", "match": "fold", "reason": "r"}
    project.suite(
        DOUBLE
        | {
            "name": "good",
            "matrix": {"n": list(range(count))},
            "targets": ["iree-cpu", "iree-cuda"],
        },
        DOUBLE | {"name": "wrong", "reference": {"outputs": ["3xi32=0"]}},
        crashes | {"name": "crashes"},
        crashes | {"name": "known"},
        known=[known],
    )


def ending_after(*tools, name="c", **keys):
    """A case that needs no compiler: it passes if its tools keep its text."""
    passes = [tool if isinstance(tool, dict) else {"tool": tool} for tool in tools]
    passes[-1] |= {"contains": ["kept"]}
    case = {"name": name, "frontend": "mlir", "source": "kept", "targets": [], "passes": passes}
    return case | keys


def adding(name, amount, prelude=""):
    """A NumPy reference that gives 1 + the amount, for a program that gives 2."""
    program = "func.func @main(%x: memref<i64>) {\nreturn\n}"
    reference = f"{prelude}\nimport numpy as np\ndef main(x): return np.int64(1 + {amount})"
    case = {"name": name, "frontend": "mlir", "source": program, "targets": ["mlir-cpu"]}
    return case | {"inputs": ["i64=2"], "reference": {"source": reference}}
