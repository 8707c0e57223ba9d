"""Kernels with a hole, which one filling makes right on any card and the other makes faulty.

Each runs in 64 threads, shared out among its blocks. It is given %t and %i (its thread in the block
and in the grid), %b (its block), %v (its input, from 100 up), and these addresses:

    %arg0, %from   the input, and its own word of that
    %arg1, %to     the output, which holds zeros, and its own word
    %arg2, %mine   a buffer that nothing has written, and its own word
    tile, %slot    64 words of shared memory, and its own word
    %next          the word of `tile` that belongs to the same lane of the other warp
    %beside        the word of `tile` that belongs to its neighbour in the warp

%p1 holds in the first thread of a block, and %p2 in the first warp. At the end, %v is its output.
"""

from typing import NamedTuple

PROLOGUE = """.shared .align 16 .b32 tile[64];
.reg .b32 %b, %v, %u, %slot, %next, %beside; .reg .b64 %from, %to, %mine; .reg .f32 %f, %g;
mov.u32 %b, %ctaid.x; setp.eq.u32 %p1, %t, 0; setp.lt.u32 %p2, %t, 32;
mad.wide.u32 %from, %i, 4, %arg0; mad.wide.u32 %to, %i, 4, %arg1; mad.wide.u32 %mine, %i, 4, %arg2;
mov.u32 %r1, tile; mad.lo.u32 %slot, %t, 4, %r1; ld.global.u32 %v, [%from];
xor.b32 %u, %t, 32; mad.lo.u32 %next, %u, 4, %r1; xor.b32 %u, %t, 1; mad.lo.u32 %beside, %u, 4, %r1;
"""
EPILOGUE = "\nst.global.u32 [%to], %v;"


class Twins(NamedTuple):
    kind: str  # of the fault
    body: str
    right: str
    faulty: str = ""
    blocks: int = 1

    def kernel(self, filling):
        return PROLOGUE + self.body.replace("HOLE", filling) + EPILOGUE


WARPS, LANES = "race between warps in shared memory", "race between lanes in shared memory"
BLOCKS, COPY = "race between blocks in global memory", "race with an asynchronous copy"
BRANCH, OUTPUT = "unwritten value in a branch", "unwritten value in an output"
FILL = "st.shared.u32 [%slot], %v;"
START_COPY = "cp.async.ca.shared.global [%slot], [%from], 4; cp.async.commit_group;"

SHARED_RACES = {
    "read_after_write": Twins(
        WARPS, f"{FILL} HOLE @!%p2 ld.shared.u32 %v, [%next];", "bar.sync 0;"
    ),
    "write_after_read": Twins(
        WARPS,
        f"{FILL} bar.sync 0; @%p2 ld.shared.u32 %v, [%next]; HOLE st.shared.u32 [%slot], 0;",
        "bar.sync 0;",
    ),
    "two_values": Twins(WARPS, "shr.u32 %u, %t, 5; st.shared.u32 [tile], HOLE;", "1", "%u"),
    "a_warp_barrier_is_not_enough": Twins(
        WARPS, f"{FILL} HOLE; @!%p2 ld.shared.u32 %v, [%next];", "bar.sync 0", "bar.warp.sync -1"
    ),
    "the_reader_was_not_the_last": Twins(
        WARPS,
        """@%p1 st.shared.u32 [tile], 5; bar.sync 0; ld.shared.u32 %v, [tile]; bar.warp.sync -1;
        HOLE setp.eq.u32 %p0, %t, 63; @%p0 st.shared.u32 [tile], 6;""",
        "bar.sync 0;",
    ),
    "a_loop_reuses_its_tile": Twins(
        WARPS,
        f"""mov.u32 %r2, 0;
        again: {FILL} bar.sync 0; ld.shared.u32 %v, [%next]; HOLE
        add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 2; @%p0 bra again;""",
        "bar.sync 0;",
    ),
    "a_byte_of_a_word": Twins(
        WARPS,
        f"{FILL} bar.sync 0; @%p1 st.shared.u8 [tile+HOLE], 7; @!%p2 ld.shared.u16 %v, [tile];",
        "2",
        "1",
    ),
    "a_vector_covers_another_word": Twins(
        WARPS,
        f"""{FILL} bar.sync 0; @%p1 st.shared.u32 [tile+HOLE], 7;
        @!%p2 ld.shared.v4.u32 {{%r2, %r3, %r4, %v}}, [tile];""",
        "16",
        "12",
    ),
    "a_sum_is_read_too_soon": Twins(
        WARPS,
        """@%p1 st.shared.u32 [tile], 0; bar.sync 0; red.shared.add.u32 [tile], 1; bar.warp.sync -1;
        HOLE @!%p2 ld.shared.u32 %v, [tile];""",
        "bar.sync 0;",
    ),
    "a_sum_is_cleared_too_late": Twins(
        WARPS,
        "@%p1 st.shared.u32 [tile], 0; HOLE; red.shared.add.u32 [tile], 1;",
        "bar.sync 0",
        "bar.warp.sync -1",
    ),
    "the_producer_arrives_first": Twins(
        WARPS,
        "@%p2 bra give; bar.sync 1, 64; ld.shared.u32 %v, [%next]; bra done; give: HOLE done:",
        f"{FILL} bar.arrive 1, 64;",
        f"bar.arrive 1, 64; {FILL}",
    ),
    "lanes_exchange": Twins(
        LANES, f"{FILL} HOLE ld.shared.u32 %v, [%beside];", "bar.warp.sync -1;"
    ),
    "lanes_meet_in_halves": Twins(
        LANES,
        f"""{FILL} and.b32 %u, %t, HOLE bar.warp.sync %u; ld.shared.u32 %v, [%beside];""",
        "16; setp.eq.u32 %p0, %u, 0; selp.b32 %u, 0xFFFF, 0xFFFF0000, %p0;",
        "1; setp.eq.u32 %p0, %u, 0; selp.b32 %u, 0x55555555, 0xAAAAAAAA, %p0;",
    ),
    "a_matrix_is_loaded_too_soon": Twins(
        WARPS,
        f"""{FILL} HOLE @%p2 bra done; and.b32 %u, %t, 7; mad.lo.u32 %u, %u, 16, %r1;
        ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%v}}, [%u]; done:""",
        "bar.sync 0;",
    ),
}

COPY_RACES = {
    "no_wait": Twins(COPY, f"{START_COPY} HOLE ld.shared.u32 %v, [%slot];", "cp.async.wait_all;"),
    "a_barrier_is_no_wait": Twins(
        COPY, f"{START_COPY} HOLE bar.sync 0; ld.shared.u32 %v, [%next];", "cp.async.wait_all;"
    ),
    "a_wait_is_no_barrier": Twins(
        COPY,
        f"{START_COPY} cp.async.wait_all; HOLE @!%p2 ld.shared.u32 %v, [%next];",
        "bar.sync 0;",
    ),
    "one_group_too_few": Twins(
        COPY, f"{START_COPY} cp.async.wait_group HOLE; ld.shared.u32 %v, [%slot];", "0", "1"
    ),
    "a_copy_over_what_is_being_read": Twins(
        COPY,
        f"""st.shared.u32 [%slot], 0; bar.sync 0; @%p2 ld.shared.u32 %v, [%next];
        HOLE {START_COPY} cp.async.wait_all;""",
        "bar.sync 0;",
    ),
}

GLOBAL_RACES = {
    "two_blocks_write": Twins(BLOCKS, "st.global.u32 [%arg2], HOLE;", "1", "%b", blocks=2),
    "a_block_reads_an_earlier_one": Twins(
        BLOCKS,
        "st.global.u32 [%to], %v; mad.wide.u32 %rd0, %t, 4, HOLE; ld.global.u32 %v, [%rd0];",
        "%arg0",
        "%arg1",
        blocks=2,
    ),
    "a_block_reads_what_only_a_later_one_writes": Twins(
        BLOCKS,
        """ld.global.u32 %v, [%arg0+4]; setp.eq.u32 %p0, %i, 63;
        @%p0 st.global.u32 [%arg0+4], HOLE;""",
        "101",
        "0",
        blocks=4,
    ),
    "a_barrier_does_not_join_blocks": Twins(
        BLOCKS,
        "st.global.u32 [%mine], %v; bar.sync 0; ld.global.u32 %v, [HOLE];",
        "%mine",
        "%arg2",
        blocks=2,
    ),
    "a_sum_that_is_not_atomic": Twins(
        BLOCKS,
        "@!%p1 bra done; HOLE done:",
        "red.global.add.u32 [sum], 1;",
        "ld.global.u32 %u, [sum]; add.u32 %u, %u, 1; st.global.u32 [sum], %u;",
        blocks=2,
    ),
    "the_last_block_gathers": Twins(
        BLOCKS,
        """@!%p1 bra done; st.global.u32 [%mine], %v; HOLE atom.global.add.u32 %u, [sum], 1;
        setp.eq.u32 %p0, %u, 1; @%p0 ld.global.u32 %v, [%arg2]; done:""",
        "membar.gl;",
        blocks=2,
    ),
    "a_fence_for_one_block": Twins(
        BLOCKS,
        """st.global.u32 [%mine], %v; bar.sync 0; @!%p1 bra done;
        atom.acq_rel.HOLE.global.add.u32 %u, [sum], 1;
        setp.eq.u32 %p0, %u, 1; @%p0 ld.global.u32 %v, [%arg2+4]; done:""",
        "gpu",
        "cta",
        blocks=2,
    ),
    "warps_exchange": Twins(
        "race between warps in global memory",
        "st.global.u32 [%mine], %v; HOLE @!%p2 ld.global.u32 %v, [%mine+-128];",
        "bar.sync 0;",
    ),
    "every_lane_swaps_the_same_pair": Twins(
        "race between lanes in global memory",
        """st.global.u32 [%mine], %v; bar.sync 0; HOLE ld.global.v2.u32 {%r2, %r3}, [%arg2];
        st.global.v2.u32 [%arg2], {%r3, %r2}; done:""",
        "@!%p1 bra done;",
    ),
}

UNWRITTEN = {
    "a_branch": Twins(
        BRANCH, "HOLE ld.shared.u32 %u, [%slot]; setp.eq.u32 %p0, %u, 7; @%p0 bra done; done:", FILL
    ),
    "a_guarded_store": Twins(
        BRANCH,
        "ld.global.u32 %u, [HOLE]; setp.lt.s32 %p0, %u, 0; @%p0 st.global.u32 [%mine], 0;",
        "%from",
        "%mine",
    ),
    "a_lock_that_was_never_cleared": Twins(
        BRANCH,
        """@!%p1 bra done; HOLE atom.shared.cas.b32 %u, [tile], 0, 1;
        setp.eq.u32 %p0, %u, 0; @%p0 bra done; done:""",
        "st.shared.u32 [tile], 0;",
    ),
    "an_address": Twins(
        "unwritten value in an address",
        """HOLE ld.shared.u32 %u, [%slot]; and.b32 %u, %u, 63; mad.wide.u32 %rd0, %u, 4, %arg0;
        ld.global.u32 %v, [%rd0];""",
        FILL,
    ),
    "a_register": Twins(OUTPUT, "HOLE max.s32 %v, %v, %r9;", "mov.u32 %r9, 0;"),
    "local_memory": Twins(
        OUTPUT,
        ".local .u32 own; HOLE ld.local.u32 %u, [own]; max.s32 %v, %v, %u;",
        "st.local.u32 [own], 0;",
    ),
    "padding_times_zero": Twins(
        OUTPUT,
        "@%p2 st.shared.f32 [%slot], 1.0; ld.shared.f32 %f, [%slot]; HOLE mov.b32 %v, %f;",
        "selp.f32 %f, %f, 0.0, %p2;",
        "selp.f32 %g, 1.0, 0.0, %p2; mul.f32 %f, %f, %g;",
    ),
    "one_bit_too_many": Twins(
        OUTPUT,
        "st.shared.u8 [%slot], %v; ld.shared.u32 %v, [%slot]; and.b32 %v, %v, HOLE;",
        "255",
        "511",
    ),
    "a_carry": Twins(
        OUTPUT,
        """st.shared.u8 [%slot+HOLE], 0; ld.shared.u32 %u, [%slot]; and.b32 %u, %u, 0xFFFF;
        add.u32 %v, %v, %u; and.b32 %v, %v, 0xFF;""",
        "0",
        "1",
    ),
    "the_wrong_half": Twins(
        OUTPUT,
        """st.shared.u16 [%slot], 0; ld.shared.b32 %u, [%slot]; add.f16x2 %u, %u, %u;
        mov.b32 {%h0, %h1}, %u; cvt.u32.u16 %v, HOLE;""",
        "%h0",
        "%h1",
    ),
    "an_accumulator": Twins(
        OUTPUT,
        "HOLE red.global.max.s32 [%mine], %v; ld.global.u32 %v, [%mine];",
        "st.global.u32 [%mine], 0;",
    ),
    "past_the_end_of_a_wide_load": Twins(
        OUTPUT,
        "ld.global.v4.u32 {%r2, %r3, %r4, %r5}, [three]; max.s32 %v, %v, HOLE;",
        "%r4",
        "%r5",
    ),
    "a_lane_that_takes_no_part": Twins(
        OUTPUT,
        """setp.ge.u32 %p0, %t, 16; @%p0 bra done; shfl.sync.bfly.b32 %u, %v, HOLE, 31, 0xFFFF;
        max.s32 %v, %v, %u; done:""",
        "8",
        "16",
    ),
    "the_previous_blocks_tile": Twins(
        OUTPUT,
        f"setp.HOLE.u32 %p0, %b, 0; @%p0 {FILL} ld.shared.u32 %u, [%slot]; max.s32 %v, %v, %u;",
        "ge",
        "eq",
        blocks=2,
    ),
    "a_padded_row_of_a_product": Twins(
        OUTPUT,
        """mov.u32 %r2, 0; mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32
        {%r4, %r5, %r6, %r7}, {%r2, %r9}, {%r2}, {%r2, %r2, %r2, %r2}; mov.u32 %v, HOLE;""",
        "%r4",
        "%r6",
    ),
}

MISUSES = {
    "a_warp_splits_over_two_barriers": Twins(
        "barrier in a divergent warp",
        "@%p1 bra other; HOLE 0; bra done; other: HOLE 0; done:",
        "barrier.sync",
        "bar.sync",
    ),
    "a_block_splits_over_two_barriers": Twins(
        "barrier in a divergent block",
        "@%p2 bra other; HOLE 0; bra done; other: HOLE 0; done:",
        "barrier.sync",
        "bar.sync",
    ),
    "two_counts": Twins(
        "barrier with counts that differ",
        "selp.u32 %u, 64, HOLE, %p2; bar.sync 1, %u;",
        "64",
        "32",
    ),
    "two_arrivals": Twins(
        "barrier that one warp arrives at twice",
        "@%p2 bar.arrive 1, 64; HOLE bar.arrive 1, 64;",
        "@!%p2",
        "@%p2",
    ),
    "a_vote_that_half_the_block_skips": Twins(
        "barrier that only some threads reduce at",
        "@%p2 barrier.red.popc.u32 %u, 1, 64, %p1; @!%p2 HOLE;",
        "barrier.red.popc.u32 %u, 1, 64, %p1",
        "barrier.sync 1, 64",
    ),
    "a_barrier_that_never_fills": Twins("deadlock", "bar.sync 1, HOLE;", "64", "96"),
    "two_masks": Twins(
        "member masks that differ",
        "selp.b32 %u, HOLE, -1, %p1; shfl.sync.idx.b32 %v, %v, 0, 31, %u;",
        "-1",
        "0xFFFF",
    ),
    "a_lane_outside_its_mask": Twins(
        "lane outside its member mask", "bar.warp.sync HOLE;", "-1", "0x7FFFFFFF"
    ),
    "an_mbarrier_that_was_never_set_up": Twins(
        "mbarrier that is not initialised",
        "@!%p1 bra done; HOLE mbarrier.arrive.shared.b64 %rd0, [tile]; done:",
        "mbarrier.init.shared.b64 [tile], 1;",
    ),
}

VARIABLES = ".global .u32 sum; .global .align 16 .u32 three[3];"
KERNELS = SHARED_RACES | COPY_RACES | GLOBAL_RACES | UNWRITTEN | MISUSES
