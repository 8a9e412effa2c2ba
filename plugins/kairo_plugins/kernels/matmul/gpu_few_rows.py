"""A product of a few rows on a GPU, where a tile would be nearly empty and the right factor's traffic is all
that counts. A block takes some columns of one row, and its threads share the inner axis."""

from collections.abc import Sequence

from kairo_plugins.kernels.matmul.multiplication import LEFT, RIGHT, Multiplication
from kairo_tool.api import (
    THREAD,
    GpuEmitter,
    Size,
    Store,
    apply,
    constant,
    divided_in_32_bits,
    mul_add,
    plan,
    size,
)

_MOST_ROWS, _THREADS = 4, 512


def is_thin(product: Multiplication) -> Size:
    """Tiles pack a constant factor, so a call that could choose either would need it stored twice."""
    has_constant = any(product.constant(side) is not None for side in (LEFT, RIGHT))
    if (
        product.tiles is not None
        or product.two_of_four
        or (has_constant and not isinstance(product.sheet, int))
    ):
        return 0
    return size.less(product.sheet, _MOST_ROWS + 1)


def thin_steps(emitter: GpuEmitter, product: Multiplication) -> Sequence[plan.Step]:
    """A warp lies along the right factor's rows in memory."""
    code, warp = emitter.code(), emitter.costs.warp
    slow, fast = divided_in_32_bits(THREAD, code.size(warp))
    is_across = product.is_transposed(RIGHT)
    (x, part), width = (slow, fast) if is_across else (fast, slow), _THREADS // warp if is_across else warp
    parts = _THREADS // width
    blocks, first_row, (line, left) = product.block(code, 1, width)
    column, total = (
        apply("min", left + x, code.size(product.columns) - 1),
        code.variable(constant(0, product.dtype)),
    )
    with code.loop(part, product.depth, parts, unroll=4) as inner:
        a, b = (
            product.factor(code, side, first_row, at, inner) for side, at in ((LEFT, line), (RIGHT, column))
        )
        a, b = a.cast(product.dtype), b.cast(product.dtype)
        code.assign([total], [mul_add(a, b, total) if product.dtype.is_float else a * b + total])

    sums = code.array(product.dtype, (width + 1) * parts)
    code.store(Store(sums, part * (width + 1) + x, (total,)))
    code.barrier()
    with code.when(apply("min", code.size(product.columns) - left, width) > THREAD):
        code.assign([total], [constant(0, product.dtype)])
        with code.loop(0, parts, unroll=8) as k:
            code.assign([total], [total + code.load(sums, k * (width + 1) + THREAD)])
        code.store(*product.stores(product.result.point(code, first_row + line, left + THREAD), total))
    return [emitter.launch(code, "thin_product", blocks, _THREADS)]
