"""A tiled matrix product in Triton, for sizes that its tiles divide."""

import torch
import triton
import triton.language as tl

_TILES = [(128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (128, 128, 32, 8, 3), (64, 128, 32, 4, 4)]


@triton.autotune(
    [
        triton.Config({"height": height, "width": width, "depth": depth}, num_warps=warps, num_stages=stages)
        for height, width, depth, warps, stages in _TILES
    ],
    key=["n", "k"],
)
@triton.jit
def _product(a, b, c, n, k, height: tl.constexpr, width: tl.constexpr, depth: tl.constexpr):
    rows = tl.program_id(0) * height + tl.arange(0, height)[:, None]
    columns = tl.program_id(1) * width + tl.arange(0, width)[None, :]
    total = tl.zeros((height, width), tl.float32)
    for start in range(0, k, depth):
        inner = start + tl.arange(0, depth)
        left, right = tl.load(a + rows * k + inner[None, :]), tl.load(b + inner[:, None] * n + columns)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty))


def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    _product[lambda tile: (m // tile["height"], n // tile["width"])](a, b, c, n, k)
    return c
