"""State spaces, poison, and the accesses that are faults."""

import ctypes

import numpy as np
import pytest
from driver_api import POISON, Refused

pytestmark = pytest.mark.quick


def fault_of(device, body, *arguments, **options):
    with pytest.raises(Refused) as refused:
        device.run(body, *arguments, **options)
    assert device.fault.startswith(f"{refused.value}: kernel k ")
    assert device.unsupported is None
    return device.fault.splitlines()[0].removeprefix("CUDA_ERROR_").replace(": kernel k", "")


@pytest.mark.parametrize("space", ["global", "shared", "local"])
def test_vectors_and_narrow_loads_by_name_and_by_generic_address(device, space):
    body = f""".{space} .align 16 .b8 data[32];
        st.{space}.v4.u32 [data+16], {{1, 2, 0x8180, 4}}; cvta.{space}.u64 %rd0, data;
        ld.v2.u64 {{%d0, _}}, [%rd0+16]; ld.s8 %d1, [%rd0+24]; ld.u16 %d2, [data+24];
        cvta.to.{space}.u64 %rd1, %rd0; ld.{space}.u32 %d3, [%rd1+28];
        isspacep.{space} %d4, %rd0; isspacep.const %d5, %rd0;"""
    got = device.compute(body, [64, 32, 32, 32, 1, 1], threads=1)
    assert got == [[2 << 32 | 1], [0xFFFFFF80], [0x8180], [4], [1], [0]]


def test_initialisers(device):
    variables = """.const .f32 table[2][2] = {{1.5}, {0f40000000, -3.0}};
        .global .s16 short[4] = {-1, 2}; .global .u64 pointer[] = {generic(short)+2};"""
    body = """ld.const.u32 %d0, [table+4]; ld.const.f32 %d1, [table+12];
              ld.global.u16 %d2, [short+6]; ld.global.u64 %rd0, [pointer]; ld.u16 %d3, [%rd0];"""
    got = device.compute(body, [32] * 4, threads=1, before=variables)
    assert got == [[0], [0xC0400000], [0], [2]]


def test_each_thread_has_its_own_local_memory(device):
    body = ".local .u32 mine; st.local.u32 [mine], %t; bar.sync 0; ld.local.u32 %d0, [mine];"
    assert device.compute(body, [32], threads=40) == [list(range(40))]


def test_dynamic_shared_arrays_are_one_and_have_the_launchs_size(device):
    arrays = ".extern .shared .align 4 .b8 first[]; .extern .shared .align 4 .b8 second[];"
    body = """st.shared.u32 [first+60], 7; ld.shared.u32 %d0, [second+60];
              mov.u32 %d1, %dynamic_smem_size;"""
    assert device.compute(body, [32, 32], threads=1, before=arrays, shared=64) == [[7], [64]]
    assert fault_of(device, "st.shared.u32 [first+60], 7;", before=arrays, shared=60) == (
        "ILLEGAL_ADDRESS wrote 4 bytes at offset 60 of the 60-byte .shared variable `first`"
    )


def test_buffers_are_poisoned_each_time(device):
    device.sanitize(False)
    pool = device.get("cuMemPoolCreate", 0)
    for _ in range(2):
        host = device.get("cuMemHostAlloc", 64, 0)
        buffers = [device.get("cuMemAlloc", 64), device.get("cuMemAllocFromPoolAsync", 64, pool, 0)]
        for buffer in [*buffers, device.get("cuMemHostGetDevicePointer", host, 0)]:
            assert device.download(buffer, 16).tolist() == [POISON] * 16
            device.call("cuMemsetD16Async", buffer, 0x0102, 32, 0)
        assert ctypes.string_at(host, 64) == b"\2\1" * 32
        device.call("cuMemFree", buffers[0])
        device.call("cuMemFreeAsync", buffers[1], 0)
        device.call("cuMemFreeHost", host)


def test_every_block_starts_with_poison(device):
    device.sanitize(False)
    body = """.shared .u32 ours; .local .u32 mine;
        ld.shared.u32 %d0, [ours]; ld.local.u32 %d1, [mine]; mov.u32 %d2, %r9;
        st.shared.u32 [ours], 1; st.local.u32 [mine], 1; mov.u32 %r9, 1;"""
    assert device.compute(body, [32] * 3, (32, [0, 0])) == [[POISON] * 2] * 3


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("ld.global.u32 %r1, [%arg0+252];", "read 4 bytes at offset 252 of a 252-byte buffer"),
        ("ld.u8 %r1, [%arg0+-1];", "read 1 byte at offset -1 of a 252-byte buffer"),
        ("st.global.u64 [%arg0+248], 0;", "wrote 8 bytes at offset 248 of a 252-byte buffer"),
        ("red.add.u32 [%arg0+256], 1;", "wrote 4 bytes at offset 256 of a 252-byte buffer"),
        (
            "mad.wide.s32 %rd0, 2000000000, 8, %arg0; ld.u32 %r1, [%rd0];",
            "read 4 bytes at offset 16000000000 of a 252-byte buffer",
        ),
        ("mov.u64 %rd0, 0; ld.u32 %r1, [%rd0];", "read 4 bytes at 0x0, which is near no buffer"),
        (
            ".shared .u32 a[2], b[2]; st.shared.u32 [b], 0; ld.shared.u32 %r1, [a+8];",
            "read 4 bytes at offset 8 of the 8-byte .shared variable `a`",
        ),
        (
            ".local .u32 a[2]; st.u32 [a+-4], 0;",
            "wrote 4 bytes at offset -4 of the 8-byte .local variable `a`",
        ),
        (
            "mov.u64 %rd0, arg1; ld.param.u64 %rd0, [%rd0+8];",
            "read 8 bytes at offset 8 of the 8-byte .param variable `arg1`",
        ),
        (
            ".const .u32 a = 1; cvta.const.u64 %rd0, a; st.u32 [%rd0], 0;",
            "wrote 4 bytes at offset 0 of the 4-byte .const variable `a`, which is read-only",
        ),
    ],
)
def test_an_access_outside_a_buffer_is_a_fault(device, body, report):
    buffers = [device.get("cuMemAlloc", 252) for _ in range(2)]
    assert fault_of(device, body, *buffers) == f"ILLEGAL_ADDRESS {report}"


def test_a_load_may_be_widened_past_the_end_and_gets_poison_there(device):
    device.sanitize(False)
    body = "ld.global.v4.u32 {%d0, %d1, %d2, %d3}, [%s0];"
    buffer = device.upload(np.array([1, 2, 3], np.uint32))
    assert device.compute(body, [32] * 4, (64, [buffer])) == [[1], [2], [3], [POISON]]


@pytest.mark.parametrize("access", ["ld.v2.u32 {%r1, %r2}, [%arg0+4];", "st.u16 [%arg0+1], 0;"])
def test_a_misaligned_access_is_a_fault(device, access):
    assert fault_of(device, access, device.get("cuMemAlloc", 64)).startswith("MISALIGNED_ADDRESS")


def test_a_freed_buffer_is_not_replaced_by_the_next(device):
    freed = device.get("cuMemAlloc", 64)
    device.call("cuMemFree", freed)
    device.get("cuMemAlloc", 64)
    assert fault_of(device, "ld.u32 %r1, [%arg0];", freed).endswith("of a freed 64-byte buffer")


def test_a_report_names_the_instruction_and_thread_and_repeats(device):
    reports = []
    for others in (0, 5):
        device.reset()
        buffers = [device.get("cuMemAlloc", 400) for _ in range(others + 1)]
        body = "mad.wide.u32 %rd0, %i, 4, %arg0;\nst.global.u32 \t[%rd0], %i;"
        fault_of(device, body, buffers[-1], threads=64, blocks=3)
        reports.append(device.fault.splitlines())
    expected = [
        "CUDA_ERROR_ILLEGAL_ADDRESS: kernel k wrote 4 bytes at offset 400 of a 400-byte buffer",
        "at line 9 of the PTX: st.global.u32 [%rd0], %i;",
        "in thread (36, 0, 0) of block (1, 0, 0)",
    ]
    assert reports == [expected, expected]


def test_a_fault_comes_after_the_launch_and_stays_until_a_reset(device):
    function = device.function("trap;")
    assert device.status("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0) == 0
    for _ in range(2):
        with pytest.raises(Refused, match="LAUNCH_FAILED"):
            device.get("cuMemAlloc", 4)
    assert device.fault.startswith("CUDA_ERROR_LAUNCH_FAILED: kernel k executed a trap")
    device.reset()
    assert device.get("cuMemAlloc", 4) and device.fault is None


def test_an_assertion_is_a_fault_only_where_it_fails(device):
    parameters = [".b64 what", ".b64 file", ".b32 line", ".b64 where", ".b64 size"]
    before = f".extern .func __assertfail(.param {', .param '.join(parameters)});"
    body = "".join(f".param {parameter};" for parameter in parameters)
    body += "setp.eq.u32 %p0, %t, 2; @%p0 call __assertfail, (what, file, line, where, size);"
    device.run(body, before=before, threads=2)
    assert fault_of(device, body, before=before, threads=3) == "ASSERT failed an assertion"


def test_copies_and_frees_are_checked(device):
    small, large = device.get("cuMemAlloc", 8), device.get("cuMemAlloc", 16)
    device.call("cuMemFree", freed := device.get("cuMemAlloc", 8))
    for call in [
        ("cuMemcpyAsync", small, large, 9, 0),
        ("cuMemcpyAsync", large, small, 9, 0),
        ("cuMemsetD32Async", small, 0, 3, 0),
        ("cuMemsetD32Async", large + 2, 0, 1, 0),
        ("cuMemFree", large + 8),
        ("cuMemFree", freed),
    ]:
        with pytest.raises(Refused, match="INVALID_VALUE"):
            device.call(*call)
    assert device.fault.endswith("named 9 bytes at offset 0 of a 8-byte buffer")


def test_registered_host_memory_is_shared_with_kernels(device):
    array = np.zeros(4, np.uint32)
    device.call("cuMemHostRegister", array.ctypes.data, array.nbytes, 2)
    device.run(
        "st.u32 [%arg0], 7;", device.get("cuMemHostGetDevicePointer", array.ctypes.data + 8, 0)
    )
    device.call("cuMemHostUnregister", array.ctypes.data)
    assert array.tolist() == [0, 0, 7, 0]
