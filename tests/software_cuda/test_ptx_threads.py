"""What threads do together: branches, calls, shuffles, barriers and atomics."""

import operator
from functools import reduce

import numpy as np
import pytest
from driver_api import POISON, Refused
from exact_floats import F16

pytestmark = pytest.mark.quick

LANES = np.arange(32)
VALUES = np.random.default_rng(0).integers(0, 2**32, 32)
# %r1 is the address of this thread's word in `tile`.
TILE = ".shared .align 16 .b32 tile[128]; mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 4, %r1;"


def test_every_thread_of_a_grid_runs_once_and_knows_its_place(device):
    index = "mov.u32 %r1, 0;"
    for where, size in (("ctaid", "nctaid"), ("tid", "ntid")):
        for axis in "zyx":
            index += f"mov.u32 %r2, %{size}.{axis}; mov.u32 %r3, %{where}.{axis};"
            index += "mad.lo.u32 %r1, %r1, %r2, %r3;"
    body = """mad.wide.u32 %rd0, %r1, 4, %arg0; mov.u32 %r2, %laneid; mov.u32 %r3, %warpid;
              mad.lo.u32 %r2, %r3, 32, %r2; red.add.u32 [%rd0], %r2; red.add.u32 [%rd0], 1;"""
    out = device.upload(np.zeros(24 * 70, np.uint32))
    device.launch(device.function(index + body, 1), out, grid=(2, 3, 4), block=(5, 7, 2))
    assert device.download(out, 24 * 70).tolist() == list(range(1, 71)) * 24


def test_threads_diverge_in_loops_and_come_together(device):
    body = """mov.u32 %d0, 0;
        again: setp.eq.u32 %p0, %s0, 1; @%p0 bra done;
               add.u32 %d0, %d0, 1; and.b32 %r1, %s0, 1; setp.eq.u32 %p0, %r1, 0; @!%p0 bra odd;
               shr.u32 %s0, %s0, 1; bra again;
        odd:   mad.lo.u32 %s0, %s0, 3, 1; bra again;
        done:  activemask.b32 %d1;"""

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    steps, masks = device.compute(body, [32, 32], (32, range(1, 41)), threads=40)
    assert steps == [collatz(n) for n in range(1, 41)]
    assert masks == [2**32 - 1] * 32 + [255] * 8


def test_an_indexed_branch(device):
    body = """table: .branchtargets a, b, a; brx.idx %s0, table;
              a: mov.u32 %d0, 10; bra done; b: mov.u32 %d0, 20; done:"""
    assert device.compute(body, [32], (32, [2, 1, 0]), threads=3) == [[10, 20, 10]]
    with pytest.raises(Refused, match="ILLEGAL_INSTRUCTION"):
        device.compute(body, [32], (32, [3]))


def test_calls_nest_return_early_and_may_be_guarded(device):
    functions = """
        .func (.param .b32 out) clip(.param .align 4 .b8 pair[8]);
        .func (.reg .b32 out) twice(.reg .b32 x) {
          .param .align 4 .b8 given[8]; .param .b32 got;
          st.param.b32 [given], x; st.param.b32 [given+4], 5;
          call.uni (got), clip, (given); ld.param.b32 x, [got]; add.u32 out, x, x; ret; }
        .func (.param .b32 out) clip(.param .align 4 .b8 pair[8]) {
          .reg .b32 %r<2>; .reg .pred %p;
          ld.param.b32 %r0, [pair]; ld.param.b32 %r1, [pair+4]; setp.lt.u32 %p, %r0, %r1;
          st.param.b32 [out], %r0; @%p ret; st.param.b32 [out], %r1; ret; }
    """
    body = """call (%d0), twice, (%t); setp.lt.u32 %p0, %t, 3; @%p0 call (%d0), twice, (%d0);
              mov.u32 %d1, %t;"""
    got = device.compute(body, [32, 32], threads=8, before=functions)
    assert got == [[0, 4, 8, 6, 8, 10, 10, 10], list(range(8))]


@pytest.mark.parametrize("width", [8, 32])
@pytest.mark.parametrize("mode", ["up", "down", "bfly", "idx"])
def test_shuffles(device, mode, width):
    first = LANES // width * width
    for b in (0, 1, 5, 9, 31):
        to = {"up": LANES - b, "down": LANES + b, "bfly": LANES ^ b, "idx": first + b % width}[mode]
        inside = (to < first + width) & ((to >= first) | (mode == "bfly"))
        c = (32 - width) << 8 | (0 if mode == "up" else 31)
        body = f"shfl.sync.{mode}.b32 %s0|%d1, %s0, {b}, {c}, -1; mov.b32 %d0, %s0;"
        got = device.compute(body, [32, 1], (32, VALUES), threads=32)
        assert got == [VALUES[np.where(inside, to, LANES)].tolist(), inside.tolist()]


def test_a_shuffle_from_a_lane_that_takes_no_part_gives_poison(device):
    device.sanitize(False)
    got = device.compute("shfl.sync.down.b32 %d0, %t, 2, 31, -1;", [32], threads=4)
    assert got == [[2, 3, POISON, POISON]]


def test_a_shuffle_waits_for_members_that_took_a_later_path(device):
    body = """mov.u32 %r1, 1; setp.lt.u32 %p0, %t, 16; @%p0 bra detour;
        meet: shfl.sync.bfly.b32 %d0, %r1, 16, 31, -1; bra done;
        detour: mov.u32 %r1, 2; bra meet;
        done:"""
    assert device.compute(body, [32], threads=32) == [[1] * 16 + [2] * 16]


def test_votes_and_matches_keep_to_their_members(device):
    body = """setp.lt.u32 %p0, %t, 16; selp.b32 %r1, 0xFFFF, 0xFFFF0000, %p0;
        setp.lt.u32 %p1, %t, 20; selp.b32 %r2, 7, 9, %p1;
        vote.sync.all.pred %d0, %p1, %r1; vote.sync.any.pred %d1, !%p1, %r1;
        vote.sync.uni.pred %d2, !%p1, %r1; vote.sync.ballot.b32 %d3, %p1, %r1;
        match.all.sync.b32 %d4|%d5, %r2, %r1; match.any.sync.b32 %d6, %r2, %r1;"""
    *got, matching = device.compute(body, [1, 1, 1, 32, 32, 1, 32], threads=32)
    halves = [(1, 0), (0, 1), (1, 0), (0xFFFF, 0xF0000), (0xFFFF, 0), (1, 0)]
    assert got == [[low] * 16 + [high] * 16 for low, high in halves]
    assert matching == [0xFFFF] * 16 + [0xF0000] * 4 + [0xFFF00000] * 12


REDUCTIONS = {
    "add.u32": operator.add,
    "min.u32": min,
    "max.s32": lambda a, b: max(a, b, key=lambda bits: bits ^ 2**31),
    "and.b32": operator.and_,
    "or.b32": operator.or_,
    "xor.b32": operator.xor,
}


def test_warp_reductions(device):
    for name, operation in REDUCTIONS.items():
        got = device.compute(f"redux.sync.{name} %d0, %s0, -1;", [32], (32, VALUES), threads=32)
        assert got == [[reduce(operation, VALUES.tolist()) % 2**32] * 32], name


def test_atomics_apply_every_update_and_return_the_old_value(device):
    values = [*VALUES[:24].tolist(), *[3] * 8]
    for name, operation in {
        **REDUCTIONS,
        "exch.b32": lambda old, b: b,
        "inc.u32": lambda old, b: 0 if old >= b else old + 1,
        "dec.u32": lambda old, b: b if old == 0 or old > b else old - 1,
    }.items():
        history = [2**31 + 77]
        for value in values:
            history.append(operation(history[-1], value) % 2**32)
        body = f"atom.global.{name} %d0, [cell], %s0; bar.sync 0; ld.global.u32 %d1, [cell];"
        cell = f".global .u32 cell = {2**31 + 77};"
        old, last = device.compute(body, [32, 32], (32, values), threads=32, before=cell)
        assert [*old, last[0]] == history, name


def test_a_float_atomic_flushes_subnormals_in_global_memory_only(device):
    body = f"""{TILE} st.shared.u32 [tile], 0; red.shared.add.f32 [tile], %s0;
        red.global.add.f32 [cell], %s0; ld.shared.u32 %d0, [tile]; ld.global.u32 %d1, [cell];"""
    assert device.compute(body, [32, 32], (32, [5]), before=".global .f32 cell;") == [[5], [0]]
    body = "red.add.noftz.f16x2 [pair], %s0; atom.add.noftz.f16x2 %d0, [pair], %s0;"
    both = F16.encode(1.5) << 16 | 1
    got = device.compute(body, [32], (32, [both] * 2), threads=2, before=".global .b32 pair;")
    assert got == [[F16.encode(3.0) << 16 | 2, F16.encode(4.5) << 16 | 3]]


def test_a_spin_lock_makes_progress_within_a_warp_and_between_warps(device):
    body = """
        wait: atom.acquire.gpu.cas.b32 %r1, [lock], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra wait;
        ld.u32 %d0, [count]; add.u32 %r1, %d0, 1; st.u32 [count], %r1;
        membar.gl; st.volatile.u32 [lock], 0;"""
    [tickets] = device.compute(body, [32], threads=96, before=".global .u32 lock, count;")
    assert sorted(tickets) == list(range(96))


def test_a_barrier_orders_warps_and_does_not_wait_for_threads_that_exited(device):
    body = f"""{TILE} setp.ge.u32 %p0, %t, 70; @%p0 exit;
        st.shared.u32 [%r1], %t; bar.sync 0;
        mov.u32 %r2, tile; mad.lo.s32 %r2, %t, -4, %r2; ld.shared.u32 %d0, [%r2+276];"""
    assert device.compute(body, [32], threads=128) == [[*range(69, -1, -1), *[0] * 58]]


def test_without_a_barrier_a_warp_reads_poison(device):
    device.sanitize(False)
    body = f"{TILE} st.shared.u32 [%r1], 1; ld.shared.u32 %d0, [tile+128];"
    assert device.compute(body, [32], threads=64) == [[POISON] * 32 + [1] * 32]


def test_barriers_reduce(device):
    body = """setp.lt.u32 %p0, %t, 50; bar.red.popc.u32 %d0, 0, %p0; bar.red.and.pred %d1, 1, %p0;
              barrier.red.or.aligned.pred %d2, 2, 96, !%p0;"""
    assert device.compute(body, [32, 1, 1], threads=70) == [[50] * 70, [0] * 70, [1] * 70]


def test_a_producer_arrives_and_a_consumer_waits(device):
    body = f"""{TILE} mov.u32 %d0, 0; setp.lt.u32 %p0, %t, 32; @%p0 bra consume;
        setp.lt.u32 %p0, %t, 64; @%p0 bra done;
        st.shared.u32 [%r1+-256], %t; bar.arrive 3, 64; bra done;
        consume: bar.sync 3, 64; ld.shared.u32 %d0, [%r1];
        done: bar.sync 0;"""
    assert device.compute(body, [32], threads=96) == [[*range(64, 96), *[0] * 64]]


def test_lanes_meet_at_different_warp_barriers(device):
    body = f"""{TILE} setp.eq.u32 %p0, %t, 1; @%p0 bra write;
        bar.warp.sync 3; bra done;
        write: st.shared.u32 [tile], 9; bar.warp.sync 3;
        done: ld.shared.u32 %d0, [tile];"""
    assert device.compute(body, [32], threads=2) == [[9, 9]]


@pytest.mark.parametrize(
    "body",
    [
        "shr.u32 %r1, %t, 5; bar.sync %r1;",
        "bar.sync 0, 96;",
        "setp.eq.u32 %p0, %t, 0; @%p0 barrier.sync 0; @!%p0 bar.warp.sync -1; barrier.sync 0;",
    ],
)
def test_a_deadlock_is_a_fault(device, body):
    with pytest.raises(Refused, match="LAUNCH_TIMEOUT"):
        device.run(body, threads=64)
    assert "kernel k is in a deadlock" in device.fault


def test_async_copies_land_group_by_group_and_are_filled_with_zeros(device):
    body = f"""{TILE} cp.async.ca.shared.global [tile], [data+4], 4; cp.async.commit_group;
        cp.async.cg.shared.global [tile+16], [data], 16, 5; cp.async.commit_group;
        cp.async.wait_group 1; ld.shared.u32 %d0, [tile]; cp.async.wait_all;
        ld.shared.v4.u32 {{%d1, %d2, %d3, _}}, [tile+16];"""
    data = ".global .align 16 .u32 data[4] = {1, 0x202, 3, 4};"
    assert device.compute(body, [32] * 4, threads=1, before=data) == [[0x202], [1], [2], [0]]
