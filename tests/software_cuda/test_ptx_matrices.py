"""Matrix instructions, held to NumPy's products and to the ISA's figures of who holds what."""

import ml_dtypes
import numpy as np
import pytest
from exact_floats import BF16, F32

pytestmark = pytest.mark.quick

LANES = np.arange(32)
TILE = ".shared .align 16 .b32 tile[128];"
DTYPES = {"f16": "f2", "bf16": BF16.dtype, "tf32": "f4", "f32": "f4", "f64": "f8"}
DTYPES |= {"s8": "i1", "u8": "u1", "s32": "i4"}
DTYPES |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def fragments(matrix):
    """A matrix in registers, by the ISA's figures. Lane 4g + t holds part t of row g of a tile."""
    words = np.ascontiguousarray(matrix).view(f"u{max(4, matrix.itemsize)}")
    return [
        words[top + LANES // 4, left + LANES % 4].tolist()
        for left in range(0, words.shape[1], 4)
        for top in range(0, len(words), 8)
    ]


def accumulators(matrix):
    if matrix.itemsize == 2:
        return fragments(matrix)
    words = matrix.view(f"u{matrix.itemsize}")
    return [
        words[top + LANES // 4, LANES % 4 * 2 + odd].tolist()
        for top in range(0, len(words), 8)
        for odd in (0, 1)
    ]


@pytest.mark.parametrize(
    ("m", "k", "types"),
    [
        (16, 16, "f32.f16.f16.f32"),
        (16, 16, "f16.f16.f16.f16"),
        (16, 16, "f32.bf16.bf16.f32"),
        (16, 8, "f32.f16.f16.f32"),
        (16, 8, "f32.tf32.tf32.f32"),
        (16, 4, "f32.tf32.tf32.f32"),
        (16, 32, "s32.s8.u8.s32"),
        (16, 16, "s32.s8.s8.s32"),
        (8, 16, "s32.u8.s8.s32"),
        (8, 4, "f64.f64.f64.f64"),
        (16, 8, "f64.f64.f64.f64"),
        (16, 32, "f32.e4m3.e5m2.f32"),
    ],
)
def test_mma(device, m, k, types):
    rng = np.random.default_rng(0)
    a, b, c = (
        rng.integers(-7, 8, shape).astype(DTYPES[name])
        for shape, name in zip([(m, k), (8, k), (m, 8)], types.split(".")[1:], strict=True)
    )
    d = accumulators((a.astype(float) @ b.astype(float).T + c).astype(c.dtype))
    if "tf32" in types:  # The bits below a .tf32 are ignored.
        a = (a.view(np.uint32) | 0x1FFF).view(F32.dtype)
    groups, bits = [fragments(a), fragments(b), accumulators(c)], 64 if "f64" in types else 32
    names = iter(f"%s{at}" for at in range(10))
    operands = [[f"%d{at}" for at in range(len(d))], *([next(names) for _ in g] for g in groups)]
    braced = ", ".join(f"{{{', '.join(group)}}}" for group in operands)
    body = f"mma.sync.aligned.m{m}n8k{k}.row.col.{types} {braced};"
    sources = [(bits, column) for group in groups for column in group]
    assert device.compute(body, [bits] * len(d), *sources, threads=32) == d


@pytest.mark.parametrize("trans", ["", ".trans"])
def test_ldmatrix(device, trans):
    tiles = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    body = f"""{TILE} mov.u32 %r2, tile; mad.lo.u32 %r2, %t, 16, %r2;
        st.shared.v4.b32 [%r2], {{%s0, %s1, %s2, %s3}}; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.x4{trans}.shared.b16 {{%d0, %d1, %d2, %d3}}, [%r2];"""
    rows = [(32, column) for column in tiles.reshape(32, 8).view(np.uint32).T]
    got = device.compute(body, [32] * 4, *rows, threads=32)
    assert got == [fragments(tile.T if trans else tile)[0] for tile in tiles]


@pytest.mark.parametrize("trans", ["", ".trans"])
def test_stmatrix(device, trans):
    tiles = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    body = f"""{TILE} mov.u32 %r2, tile; mad.lo.u32 %r2, %t, 16, %r2;
        stmatrix.sync.aligned.m8n8.x4{trans}.shared.b16 [%r2], {{%s0, %s1, %s2, %s3}};
        ld.shared.v4.b32 {{%d0, %d1, %d2, %d3}}, [%r2];"""
    held = [(32, fragments(tile.T if trans else tile)[0]) for tile in tiles]
    got = device.compute(body, [32] * 4, *held, threads=32)
    assert got == tiles.reshape(32, 8).view(np.uint32).T.tolist()


def test_movmatrix(device):
    tile = np.arange(64, dtype=np.uint16).reshape(8, 8)
    body = "movmatrix.sync.aligned.m8n8.trans.b16 %d0, %s0;"
    assert device.compute(body, [32], (32, fragments(tile)[0]), threads=32) == fragments(tile.T)


@pytest.mark.parametrize("layouts", [("row", "col", "row"), ("col", "row", "col")])
@pytest.mark.parametrize(
    ("m", "n", "k", "factor", "total", "registers"),
    [
        (16, 16, 16, "f16", "f32", (8, 8, 8)),
        (8, 32, 16, "f16", "f16", (8, 8, 4)),
        (32, 8, 16, "bf16", "f32", (8, 2, 8)),
        (16, 16, 16, "s8", "s32", (2, 2, 8)),
        (8, 32, 16, "u8", "s32", (1, 4, 8)),
        (16, 16, 8, "tf32", "f32", (4, 4, 8)),
        (8, 8, 4, "f64", "f64", (1, 1, 2)),
    ],
)
def test_wmma(device, m, n, k, factor, total, registers, layouts):
    rng, stride, shape = np.random.default_rng(0), 48, f"m{m}n{n}k{k}"
    body = f".reg .b{64 if total == 'f64' else 32} %a<8>, %b<8>, %c<8>;"
    matrices, buffers, held = [], [], []
    for at, (name, size) in enumerate({"a": (m, k), "b": (k, n), "c": (m, n)}.items()):
        kind = total if name == "c" else factor
        stored = rng.integers(-7, 8, (stride, stride)).astype(DTYPES[kind])
        matrices.append((stored if layouts[at] == "row" else stored.T)[: size[0], : size[1]])
        buffers.append(device.upload(stored))
        held.append(f"{{{', '.join(f'%{name}{index}' for index in range(registers[at]))}}}")
        body += f"wmma.load.{name}.sync.aligned.{layouts[at]}.{shape}.global.{kind}"
        body += f" {held[at]}, [%arg{at}], {stride};"
    types = f"{total}.{total}" if factor == "f16" else f"{total}.{factor}.{factor}.{total}"
    body += f"""wmma.mma.sync.aligned.{layouts[0]}.{layouts[1]}.{shape}.{types}
        {held[2]}, {", ".join(held)};
        wmma.store.d.sync.aligned.row.{shape}.{total} [%arg3], {held[2]};"""
    a, b, c = (matrix.astype(float) for matrix in matrices)
    out = device.get("cuMemAlloc", m * n * np.dtype(DTYPES[total]).itemsize)
    device.run(body, *buffers, out, threads=32)
    assert device.download(out, m * n, DTYPES[total]).tolist() == (a @ b + c).ravel().tolist()
