"""A witness that we did not write: Triton's PTX, which has the instructions that Kairo's kernels rely on."""

import numpy as np
import pytest
from scipy import special

from kairo_tool import runtime
from support import assert_close, noise

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def weighted_product(a, b, c):
    lines, inner = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, 128, 32):
        left = tl.load(a + lines[:, None] * 128 + first + inner[None, :])
        total += tl.dot(left, tl.load(b + (first + inner[:, None]) * 64 + lines[None, :]))
    e = tl.exp(total - tl.max(total, 1)[:, None])
    weights = tl.maximum(e / tl.sum(e, 1)[:, None], 0.01, propagate_nan=tl.PropagateNan.ALL)
    tl.store(c + lines[:, None] * 64 + lines[None, :], weights.to(tl.float16))


def test_a_pipelined_product_with_a_softmax(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    aligned = {(k,): [["tt.divisibility", 16]] for k in range(3)}
    source = triton.compiler.ASTSource(weighted_product, dict.fromkeys("abc", "*fp16"), attrs=aligned)
    compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32), {"num_stages": 3})
    ptx = compiled.asm["ptx"]
    wanted = (
        "cp.async.cg",
        "x4.shared",
        "x4.trans",
        "mma.sync",
        "shfl.sync.bfly",
        "max.NaN",
        "cvt.rn.f16x2.f32",
    )
    assert [name for name in wanted if name not in ptx] == []

    (tmp_path / "k.ptx").write_text(ptx)
    a, b, c = (x.astype(np.float16) for x in (noise(64, 128) / 4, noise(128, 64, seed=1), np.zeros((64, 64))))
    kernel = runtime.load_ptx(tmp_path / "k.ptx", device="sim")["weighted_product"]
    unused = [np.uint64(0)] * (ptx.count(".param .u64") - 3)
    kernel(a, b, c, *unused, block=128, shared=compiled.metadata.shared)
    assert_close(c, np.maximum(special.softmax(a.astype(float) @ b, 1), 0.01), 1e-3)
