"""What torch programs need of torch-mlir's lowering, and what its failures are called."""

TORCH = {"frontend": "torch", "targets": ["linalg-cpu"]}


def test_failed_lowerings_are_named_by_their_diagnostics_and_right_ones_pass(project):
    def case(name, body, tensor="2x2xf32=1 2 3 4"):
        source = f"import torch\ndef main(x): return {body}"
        return TORCH | {"name": name, "source": source, "inputs": [tensor]}

    project.suite(
        case("all", "torch.all(x, [0])"),
        case("bessel", "torch.special.i1(x)"),
        case("rounded", "(x * 3).to(torch.bfloat16)", "4xf32=1.01 -2.7 0 300.5"),
        case("halved", "x.to(torch.float16)", "3xf64=1.0001 -2.7 6e-5"),
        case("unsigned", "x + 1", "2xui8=1 200"),
    )
    run = project.run()
    assert run["::all"]["signature"].endswith("torch.aten.all.dims")
    assert run["::bessel"]["signature"].endswith("torch.aten.special_i1")
    assert {run[name]["status"] for name in ("::rounded", "::halved", "::unsigned")} == {"pass"}
