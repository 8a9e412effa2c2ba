"""`mma` and `ldmatrix`, against NumPy, with fragments made by reshaping."""

import numpy as np
import pytest

from kairo_tool.errors import KairoError
from sim.ptx_kernels import kernel

DTYPES = {"f16": np.float16, "tf32": np.float32, "f32": np.float32, "s8": np.int8, "s32": np.int32}


def fragments(matrix, side_by_side):
    """A row of 32-bit registers for each lane, which holds `side_by_side` neighbours in a row."""
    split = matrix.reshape(len(matrix) // 8, 8, -1, 4, side_by_side)  # half, group, block, member, part
    return np.ascontiguousarray(split.transpose(1, 3, 2, 0, 4)).reshape(32, -1).view(np.uint32)


def multiply(mnemonic, a, b, c, metadata=None, selector=0, block=32):
    """The fragments of D."""
    arrays = [fragments(c, 2), fragments(a, 4 // a.itemsize), fragments(b.T, 4 // b.itemsize)]
    arrays += [] if metadata is None else [metadata.reshape(32, 1)]
    body, vectors = "", []
    for n, array in enumerate(arrays):
        names = [f"%r{8 * n + index}" for index in range(array.shape[1])]
        body += f"mad.wide.u32 %at{n}, %t, {4 * len(names)}, %base{n};"
        body += "".join(f"ld.global.b32 {name}, [%at{n}+{4 * index}];" for index, name in enumerate(names))
        vectors.append("{" + ", ".join(names) + "}")
    sparsity = "" if metadata is None else f", %r24, {selector}"
    body += f"{mnemonic} {vectors[0]}, {vectors[1]}, {vectors[2]}, {vectors[0]}{sparsity};"
    body += f"st.global.v{arrays[0].shape[1]}.b32 [%at0], {vectors[0]};"
    kernel(body, len(arrays))(*arrays, block=block)
    return arrays[0]


def matrices(k, element, total):
    random = np.random.default_rng(5)
    shapes = [((16, k), element), ((k, 8), element), ((16, 8), total)]
    return [random.integers(-4, 5, shape).astype(DTYPES[name]) for shape, name in shapes]


def expected(a, b, c):
    return fragments((a.astype(float) @ b.astype(float) + c).astype(c.dtype), 2)


@pytest.mark.parametrize(
    ("k", "element", "total"),
    [(8, "f16", "f32"), (16, "f16", "f32"), (16, "f16", "f16"), (8, "tf32", "f32"), (32, "s8", "s32")],
)
def test_dense(k, element, total):
    a, b, c = matrices(k, element, total)
    mnemonic = f"mma.sync.aligned.m16n8k{k}.row.col.{total}.{element}.{element}.{total}"
    assert np.array_equal(multiply(mnemonic, a, b, c), expected(a, b, c))
    with pytest.raises(KairoError, match="whole warp"):
        multiply(mnemonic, a, b, c, block=16)


@pytest.mark.parametrize(("k", "selector"), [(16, 0), (16, 3), (32, 0), (32, 1)])
def test_sparse(k, selector):
    a, b, c = matrices(k, "f16", "f32")
    kept = np.sort(np.random.default_rng(6).random((16, k // 4, 4)).argsort()[..., :2])
    stored = np.take_along_axis(a.reshape(16, -1, 4), kept, axis=2)
    pruned = np.zeros((16, k // 4, 4))
    np.put_along_axis(pruned, kept, stored, axis=2)

    # A word describes 16 columns: of row g in its low half, and of row g + 8 in its high half.
    halves = (kept.reshape(16, k // 16, 8) << 2 * np.arange(8)).sum(axis=2)
    metadata = np.zeros((8, 4), np.uint32)
    metadata[:, selector * k // 16 :][:, : k // 16] = halves[:8] | halves[8:] << 16
    mnemonic = f"mma.sp::ordered_metadata.sync.aligned.m16n8k{k}.row.col.f32.f16.f16.f32"
    result = multiply(mnemonic, stored.reshape(16, -1), b, c, metadata, selector)
    assert np.array_equal(result, expected(pruned.reshape(16, k), b, c))
    with pytest.raises(KairoError, match="metadata"):
        multiply(mnemonic, stored.reshape(16, -1), b, c, metadata * 0, selector)


@pytest.mark.parametrize("transpose", ["", ".trans"])
def test_ldmatrix(transpose):
    registers = "{%r0, %r1, %r2, %r3}"
    body = f""".shared .align 16 .b16 tile[256];
        mad.wide.u32 %at0, %t, 16, %base0; mov.u32 %r4, tile; mad.lo.s32 %r4, %t, 16, %r4;
        ld.global.v4.b32 {registers}, [%at0]; st.shared.v4.b32 [%r4], {registers}; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.x4{transpose}.shared.b16 {registers}, [%r4];
        st.global.v4.b32 [%at0], {registers};"""
    tiles = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    result = tiles.copy()
    kernel(body)(result, block=32)
    loaded = tiles.transpose(0, 2, 1) if transpose else tiles
    assert np.array_equal(result.reshape(32, 4, 2), loaded.reshape(4, 32, 2).transpose(1, 0, 2))
