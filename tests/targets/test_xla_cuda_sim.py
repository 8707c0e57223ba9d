"""XLA's CUDA plugin on the software device."""

import pytest

SIM = "xla-cuda-sim"
# A product's tiles are the smallest unless they are named, since nothing is autotuned.
TILES = "block_m:64,block_n:64,block_k:64,num_warps:4,num_stages:3,num_ctas:1"
RACING = """import jax, jax.numpy as jnp
def main(x):
    return x.at[jnp.argsort(x) * 0].set(x + 1, unique_indices=True)
"""


def case(name, body, *inputs, **keys):
    source = f"import jax, jax.numpy as jnp\ndef main(x): return {body}"
    written = {"name": name, "frontend": "jax", "source": source, "inputs": list(inputs)}
    return written | {"targets": ["xla-cuda"]} | keys


WAYS_TO_A_KERNEL = [
    case("reduction", "jax.nn.softmax(x)", "4x600xf32=random"),
    case("triton", "x @ x.T", "32x48xbf16=random"),
    case("complex_product", "x @ x.T", "12x12xcomplex64=random"),
    case("cub_sort", "jnp.sort(x)", "40000xi32=random"),  # XLA sorts fewer by itself
    case("top_k", "jax.lax.top_k(x, 4)[0]", "1x2048xf32=random"),
    case("scatter_of_bytes", "x.at[jnp.array([0, 4, 4])].max(1)", "5xi8=random"),
    case("scatter_of_floats", "x.at[jnp.array([1, 1, 1])].max(x[:3])", "5xf32=random"),
    case("jaxs_own_kernel", "jax.lax.linalg.lu_pivots_to_permutation(x, 4)", "3xi32=2 3 3"),
    case("loop", "jax.lax.while_loop(lambda y: y[0] < 9, lambda y: y + 1, x)", "3xi32=1"),
]


@pytest.fixture(scope="module")
def run(module_project):
    doubles = module_project.tool("doubles", 'sed "s/1.500000e+00/3.0/" "$1" > "$3"')
    no_such_flag = {"xla-cuda": ["--xla_no_such_flag"]}
    module_project.suite(
        *WAYS_TO_A_KERNEL,
        case("wrong", "x * 1.5", "40xf32=random", passes=[{"tool": str(doubles)}]),
        case("fft", "jnp.fft.fft(x)", "8xcomplex64=random"),
        case("fft_compiled", "jnp.fft.fft(x)", "8xcomplex64=random", expect="compile-only"),
        case("race", "", "2xi32=3 4", source=RACING, reference={"outputs": ["2xi32=5 4"]}),
        case("flag", "-x", "f32=1", flags=no_such_flag),
    )
    return module_project.run("--also", SIM, "--target", SIM)


@pytest.mark.parametrize("name", [each["name"] for each in WAYS_TO_A_KERNEL])
def test_each_way_to_a_kernel_passes_and_is_no_gpu(run, name):
    result = run[f"::{name}@"]
    assert result["status"] == "pass", result["message"]
    assert (result["gpu"], result["on_software_device"], result["arch"]) == (None, True, "sm_80")


def test_a_wrong_kernel_is_a_mismatch(run):
    assert run["::wrong@"]["status"] == "mismatch"


def test_a_library_that_the_device_lacks_is_named_and_is_no_failure(run):
    assert run["::fft@"]["status"] == "skipped" and "needs cuFFT" in run["::fft@"]["message"]
    assert run["::fft_compiled@"]["status"] == "compiled"


def test_a_race_is_a_crash_that_its_folder_reproduces(run, module_project):
    result = run["::race@"]
    assert (result["status"], result["stage"]) == ("crash", "execute")
    assert (
        result["signature"] == "race between lanes in global memory in kernel input_scatter_fusion"
    )
    assert module_project.call("sh", run.folder / result["dir"] / "repro.sh").code == 1


def test_it_takes_the_flags_of_xla_cuda(run):
    assert "xla_no_such_flag" in run["::flag@"]["message"]


def test_a_bundle_of_xla_cuda_runs_on_it(project):
    project.suite(case("negated", "-x", "4xf32=random"))
    assert project.farm("pack", "-o", "xla.farm").code == 0
    assert project.run("xla.farm", "--also", SIM, "--target", SIM).only["status"] == "pass"


def test_an_sm_90_product_runs_through_wgmma_and_bulk_copies(project):
    flags = [f"--xla_gpu_override_gemm_autotuner={TILES},is_tma_allowed:true", "--xla_dump_to=DUMP"]
    flags = {"xla": [flag.replace("DUMP", str(project.path / "dump")) for flag in flags]}
    project.suite(case("product", "x @ x", "128x128xbf16=random", flags=flags, targets=[SIM]))
    project.write("h100.yaml", "devices: {cuda_arch: sm_90}")
    assert project.run("--config", "h100.yaml", "--no-cache").only["status"] == "pass"
    ptx = "".join(path.read_text() for path in project.path.glob("dump/*.ptx"))
    assert "wgmma.mma_async" in ptx and "cp.async.bulk.tensor" in ptx


@pytest.mark.parametrize(
    ("package", "release", "said"),
    [("jax", "0.4.1", "jax 0.4.1: it needs"), ("jax_cuda12_pjrt", "0.9.0", "pjrt is 0.9.0")],
)
def test_a_release_that_it_does_not_fit_is_refused_by_name(project, package, release, said):
    project.write(f"site/{package}-{release}.dist-info/METADATA", f"Version: {release}")
    source = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
    keys = {"frontend": "stablehlo", "source": source, "reference": {"outputs": ["f32=1"]}}
    project.suite(case("same", "", "f32=1", targets=[SIM], **keys))
    result = project.run(env={"PYTHONPATH": str(project.path / "site")}).only
    assert result["status"] == "broken" and said in result["signature"]
