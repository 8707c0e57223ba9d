"""What the device refuses: as the driver would, or by naming what it lacks."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from driver_api import HEADER, PTXAS, Refused, kernel

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("directives", "launch", "report"),
    [
        ("", {"grid": (0, 1, 1)}, "a grid of 0x1x1"),
        ("", {"grid": (1, 65536, 1)}, "a grid of 1x65536x1"),
        ("", {"block": (1, 0, 1)}, "a block of 1x0x1"),
        ("", {"block": (1, 1, 65)}, "a block of 1x1x65"),
        ("", {"block": (33, 32, 1)}, "a block of 33x32x1"),
        (".maxntid 8, 4", {"block": (33, 1, 1)}, "a block of 33x1x1, and its .maxntid is 8x4x1"),
        (".reqntid 8, 4", {"block": (4, 8, 1)}, "a block of 4x8x1, and its .reqntid is 8x4x1"),
        ("", {"shared": 49153}, "49153 bytes of dynamic shared memory, and its limit is 49152"),
    ],
)
def test_a_bad_launch_is_refused_and_spoils_nothing(device, directives, launch, report):
    function = device.function("", directives=directives)
    with pytest.raises(Refused, match="INVALID_VALUE"):
        device.launch(function, **launch)
    assert device.fault == f"CUDA_ERROR_INVALID_VALUE: kernel k was launched with {report}"
    device.launch(function, block=(8, 4, 1))


@pytest.mark.parametrize(("arch", "kib"), [(75, 64), (80, 163), (86, 99), (90, 227), (120, 99)])
def test_a_kernel_may_opt_in_to_the_shared_memory_that_its_architecture_has(device, arch, kib):
    body = ".shared .b8 fixed[1024]; st.shared.u8 [fixed], 0;"
    module = device.load(HEADER.replace("sm_90", f"sm_{arch}") + kernel(body))
    function, dynamic = device.get("cuModuleGetFunction", module, b"k"), (kib - 1) << 10
    device.call("cuFuncSetAttribute", function, 8, dynamic)
    device.launch(function, shared=dynamic)
    with pytest.raises(Refused, match="INVALID_VALUE"):
        device.call("cuFuncSetAttribute", function, 8, dynamic + 1)
    assert device.fault_kind == "too much shared memory"


@pytest.mark.parametrize(
    ("before", "body", "lacked"),
    [
        ("", "brkpt;", "the instruction `brkpt`"),
        ("", "fence.proxy.alias;", "the instruction `fence.proxy.alias`"),
        ("", "barrier.cluster.arrive;", "the instruction `barrier.cluster.arrive`"),
        ("", "ld.shared::cluster.u32 %r1, [%r2];", "the instruction `ld.shared::cluster.u32`"),
        ("", "ld.global.L2::cache_hint.u32 %r1, [%rd0], %rd1;", "`ld.global.L2::cache_hint.u32`"),
        ("", "mov.u32 %r1, %clock;", "the special register `%clock`"),
        ("", "mov.u32 %r1, 2 * 3;", "the syntax `*`"),
        ("", ".reg .b128 %wide;", "the directive `.b128`"),
        ("", ".reg .v2 .u32 %pair;", "the directive `.v2`"),
        (".global .texref image;", "", "the directive `.texref`"),
        (".func f() { call f; ret; }", "call f;", "recursion, which `f` needs"),
        (".func f() { ret; }", "mov.u64 %rd0, f;", "the addresses of functions"),
        (
            ".extern .func free(.param .b64 at);",
            ".param .b64 at; st.param.b64 [at], 0; call free, (at);",
            "the system call `free`",
        ),
    ],
)
def test_valid_ptx_beyond_the_device_is_named_and_is_no_fault(device, before, body, lacked):
    with pytest.raises(Refused, match="NOT_SUPPORTED"):
        device.function(body, before=before)
    sentence = device.unsupported.splitlines()[0]
    assert sentence.startswith("the software CUDA device lacks ") and sentence.endswith(lacked)
    assert device.fault is None


@pytest.mark.parametrize(
    "body",
    [
        "add.novel.u32 %r1, %r1, 1;",
        "add.sat.u32 %r1, %r1, 1;",
        "add.rn.rz.f32 %r1, %r1, %r1;",
        "add.u32 %r1, %r1, 1, 2;",
        "add.u32 %r1, %r1;",
        "add.u64 %rd1, %r1, 1;",
        "add.f32 %r1, %r1, 1;",
        "cvt.s32.f32 %r1, %r1;",
        "setp.ltu.s32 %p0, %r1, 0;",
        "ld.v2.u32 {%r1, %r2, %r3}, [%rd0];",
    ],
)
def test_no_modifier_or_operand_is_ignored_or_guessed(device, body):
    with pytest.raises(Refused, match="NOT_SUPPORTED"):
        device.load(HEADER + kernel(body))
    sentence, where = device.unsupported.splitlines()
    assert sentence.endswith(f"`{body.split()[0]}`") and where.endswith(body)


def test_a_shuffle_across_branches_is_not_taken_for_a_deadlock(device):
    body = """setp.lt.u32 %p0, %t, 16; @%p0 bra other; shfl.sync.idx.b32 %r1, %t, 0, 31, -1; ret;
              other: shfl.sync.idx.b32 %r1, %t, 0, 31, -1;"""
    with pytest.raises(Refused, match="NOT_SUPPORTED"):
        device.run(body, threads=32)
    assert "meet across branches" in device.unsupported and device.fault is None


@pytest.mark.parametrize(
    ("source", "report"),
    [
        ("hello", "the PTX has no .version"),
        (HEADER + kernel("")[:-4], "the PTX ends in the middle of a statement"),
        (HEADER + kernel("bra nowhere;"), "`nowhere` is not declared"),
        (HEADER + ".extern .func f();" + kernel("call f;"), "`f` is called and never defined"),
        (HEADER + kernel(".shared .b8 a[49153]; st.u8 [a], 0;"), "declares 49153 bytes of shared"),
        (HEADER + kernel(".const .b8 a[65537]; ld.u8 %r1, [a];"), "declares 65537 bytes of const"),
    ],
    ids=["no header", "cut short", "no label", "no function", "shared memory", "const memory"],
)
def test_ptx_that_no_driver_takes_is_a_fault(device, source, report):
    with pytest.raises(Refused, match="INVALID_PTX"):
        device.load(source)
    assert device.fault.startswith("CUDA_ERROR_INVALID_PTX: ") and report in device.fault
    assert device.unsupported is None


@pytest.mark.parametrize(
    ("old", "new", "status", "lacked"),
    [
        ("sm_90", "sm_130", "INVALID_PTX", "the target `sm_130`"),
        ("8.7", "9.9", "UNSUPPORTED_PTX_VERSION", "PTX ISA 9.9"),
    ],
)
def test_a_module_for_a_newer_device_is_this_devices_lack(device, old, new, status, lacked):
    device.load(HEADER.replace("sm_90", "sm_120") + kernel(""))
    with pytest.raises(Refused, match=status):
        device.load(HEADER.replace(old, new) + kernel(""))
    assert lacked in device.unsupported


def test_a_cubin_runs_only_if_it_has_kept_its_ptx(device, tmp_path):
    def assembled(*flags):
        (tmp_path / "k.ptx").write_text(HEADER + kernel("st.u32 [%arg0], 7;", 1))
        subprocess.run([PTXAS, "-arch=sm_90", *flags, "k.ptx", "-o", "k"], cwd=tmp_path, check=True)
        return (tmp_path / "k").read_bytes()

    module, out = (
        device.get("cuModuleLoadData", assembled("-lineinfo")),
        device.get("cuMemAlloc", 4),
    )
    device.launch(device.get("cuModuleGetFunction", module, b"k"), out)
    assert device.download(out, 1) == [7]
    with pytest.raises(Refused, match="NOT_SUPPORTED"):
        device.get("cuModuleLoadData", assembled())
    assert "machine code" in device.unsupported


def test_a_driver_call_that_it_lacks_resolves_and_is_named_when_made(device):
    with pytest.raises(Refused, match="NOT_SUPPORTED"):
        device.call("cuGraphCreate", 0, 0)
    assert device.unsupported == "the software CUDA device lacks the driver call `cuGraphCreate`"


def test_asking_for_a_kernel_that_is_not_there_is_no_fault(device):
    with pytest.raises(Refused, match="NOT_FOUND"):
        device.get("cuModuleGetFunction", device.load(HEADER + kernel("")), b"other")
    assert (device.fault, device.unsupported) == (None, None)


def test_a_kernel_cannot_outlive_its_module(device):
    module = device.load(HEADER + kernel(""))
    function = device.get("cuModuleGetFunction", module, b"k")
    device.call("cuModuleUnload", module)
    with pytest.raises(Refused, match="INVALID_HANDLE"):
        device.launch(function)


def test_it_says_what_it_is(device):
    name = ctypes.create_string_buffer(64)
    device.call("cuDeviceGetName", name, 64, 0)
    assert name.value == b"software CUDA device"


@pytest.mark.slow
def test_one_program_leaves_nothing_to_the_next(device):
    def program():
        body = "atom.add.u64 %rd0, [runs], 1; st.v2.u64 [%arg0], {%rd0, %arg0};"
        module = device.load(HEADER + ".global .u64 runs;" + kernel(body, 1))
        out = device.get("cuMemAlloc", 16)
        device.launch(device.get("cuModuleGetFunction", module, b"k"), out)
        seen = device.download(out, 2, np.uint64).tolist()
        device.call("cuModuleUnload", module)
        device.call("cuMemFree", out)
        return seen

    assert program() == program()


def test_host_threads_may_call_at_once(device):
    function = device.function("red.add.u32 [%arg0], 1;", 1)
    count = device.upload(np.zeros(1, np.uint32))

    def work(_):
        scratch = device.get("cuMemAlloc", 64)
        device.launch(function, count, grid=(200, 1, 1))
        device.call("cuMemFree", scratch)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(100)))
    assert device.download(count, 1) == [20000]
