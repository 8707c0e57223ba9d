"""The sanitizer sees each faulty kernel, leaves its right twin alone, and says what it saw."""

import numpy as np
import pytest
from driver_api import Refused
from faulty_kernels import EPILOGUE, KERNELS, PROLOGUE, VARIABLES

pytestmark = pytest.mark.quick


def run(device, body, blocks=1):
    given = device.upload(np.arange(100, 164, dtype=np.uint32))
    out = device.upload(np.zeros(64, np.uint32))
    buffers = given, out, device.get("cuMemAlloc", 256)
    device.run(body, *buffers, before=VARIABLES, threads=64 // blocks, blocks=blocks)
    return device.download(out, 64).tolist()


def report_of(device, name):
    twins = KERNELS[name]
    with pytest.raises(Refused):
        run(device, twins.kernel(twins.faulty), twins.blocks)
    return device.fault.splitlines()


@pytest.mark.parametrize("name", KERNELS)
def test_a_faulty_kernel_is_seen_and_its_twin_is_not(device, name):
    twins = KERNELS[name]
    run(device, twins.kernel(twins.right), twins.blocks)
    assert device.fault is None
    report_of(device, name)
    assert device.fault_kind == twins.kind


@pytest.mark.parametrize(
    "body",
    [
        "st.shared.u32 [tile], 1; ld.shared.u32 %v, [tile];",
        "mov.u32 %r2, tile; add.u32 %r2, %r2, %t; st.shared.u8 [%r2], %v; ld.shared.u8 %v, [%r2];",
        "atom.global.exch.b32 %u, [%arg2], %v; st.relaxed.gpu.global.u32 [%arg2], %v;",
        "ld.shared.u32 %u, [%slot]; st.global.u32 [%mine], %u;",
        "ld.shared.u32 %u, [%slot]; mad.lo.u32 %v, %u, 0, %v;",
        "ld.shared.u32 %u, [%slot]; or.b32 %u, %u, 1; setp.eq.u32 %p0, %u, 0; @%p0 trap;",
        "ld.shared.u32 %u, [%slot]; setp.eq.u32 %p0, %u, 0; @%p0 mov.u32 %r2, 1;",
        """st.shared.u32 [%slot], %v; shfl.sync.idx.b32 %u, %v, 0, 31, -1;
        ld.shared.u32 %v, [%beside];""",
        """@%p1 st.global.u8 [%arg2], 0; bar.sync 0; ld.global.u32 %r2, [%arg2];
        again: add.u32 %r3, %r2, 1; bfi.b32 %r3, %r3, %r2, 0, 8;
        atom.global.cas.b32 %r4, [%arg2], %r2, %r3; setp.ne.u32 %p0, %r4, %r2; mov.u32 %r2, %r4;
        @%p0 bra again; bar.sync 0; ld.global.u8 %v, [%arg2];""",
    ],
    ids=[
        "all write one value and read it",
        "neighbouring bytes",
        "atomics",
        "padding is stored and never read",
        "an integer times zero",
        "the written bits decide",
        "a guarded move is discarded",
        "a shuffle orders its lanes",
        "a byte is updated by compare-and-swap",
    ],
)
def test_what_compilers_do_on_purpose_is_no_fault(device, body):
    run(device, PROLOGUE + body + EPILOGUE)
    assert device.fault is None


def test_a_race_names_both_accesses(device):
    assert report_of(device, "a_block_reads_an_earlier_one") == [
        "sanitizer: kernel k has a race between blocks in global memory,"
        " on 4 bytes at offset 0 of a 256-byte buffer",
        "written by thread (0, 0, 0) of block (0, 0, 0)",
        "at line 16 of the PTX: st.global.u32 [%to], %v;",
        "read by thread (0, 0, 0) of block (1, 0, 0)",
        "at line 16 of the PTX: ld.global.u32 %v, [%rd0];",
    ]


def test_an_unwritten_output_names_its_store_and_its_origin(device):
    assert report_of(device, "padding_times_zero") == [
        "sanitizer: kernel k stored an unwritten value in an output:"
        " 128 of its 256 bytes, the first at offset 128",
        "at line 17 of the PTX: st.global.u32 [%to], %v;",
        "in thread (32, 0, 0) of block (0, 0, 0)",
        "it was read by thread (32, 0, 0)",
        "at line 16 of the PTX: ld.shared.f32 %f, [%slot];",
    ]


def test_what_is_unwritten_stays_so_through_copies_and_until_it_is_filled(device):
    first, second = device.get("cuMemAlloc", 16), device.upload(np.zeros(4, np.uint32))
    device.call("cuMemsetD32Async", first, 0xCDCDCDCD, 3, 0)
    device.call("cuMemcpyAsync", second, first, 16, 0)
    assert device.download(second, 3).tolist() == [0xCDCDCDCD] * 3
    with pytest.raises(Refused):
        device.download(second, 4)
    assert device.fault.endswith("part of an output: 4 of its 16 bytes, the first at offset 12")


def test_launches_do_not_race_with_each_other(device):
    word = device.upload(np.zeros(1, np.uint32))
    for block in (1, 0):
        body = f"setp.eq.u32 %p0, %i, {block}; @%p0 st.global.u32 [%arg0], {block + 5};"
        device.run(body, word, blocks=2)
    assert device.download(word, 1) == [5]


def test_with_the_sanitizer_off_a_race_gives_its_schedules_answer(device):
    device.sanitize(False)
    twins = KERNELS["lanes_exchange"]
    assert run(device, twins.kernel(twins.faulty)) == [100 + (t ^ 1) for t in range(64)]
