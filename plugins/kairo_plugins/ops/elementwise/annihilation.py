"""The ops in which a proven zero wins over the other operand, even over an infinity or NaN."""

from typing import Any

import numpy as np

from kairo_plugins.ops.elementwise.base import Elementwise, Number, each_part
from kairo_tool.api import Builder, Site, Sparsity, Tensor


class Product(Elementwise):
    def sparsity(self, site: Site, a: Sparsity, b: Sparsity) -> Sparsity:
        return a & b

    def liveness(self, site: Site, a: Sparsity, b: Sparsity) -> tuple[Sparsity, Sparsity] | None:
        return (site.known.live & b, site.known.live & a) if isinstance(site.result, Tensor) else None

    def expand(self, builder: Builder, site: Site, *operands: Any) -> Number:
        product = super().expand(builder, site, *operands)
        for factor in site.known.operands if isinstance(site.result, Tensor) else ():
            product = _masked(builder, product, factor.fitted(site.result))
        return product


class Quotient(Elementwise):
    def sparsity(self, site: Site, a: Sparsity, b: Sparsity) -> Sparsity:
        """0 / 0 is not 0, so wherever the divisor is known to be zero, the result is not."""
        if b.constant is not None:
            return a | Sparsity.of_values(
                np.asarray(b.constant == 0), bool(site.types["b"].element.components)
            )
        if b.is_dense:
            return a
        if b.tiles is not None or not b.planes.all() or not (b.rows.all() or b.cols.all()):
            return Sparsity.of(site.result)
        return a | (Sparsity(b.shape, cols=~b.cols) if b.rows.all() else Sparsity(b.shape, rows=~b.rows))

    def liveness(self, site: Site, a: Sparsity, b: Sparsity) -> tuple[Sparsity, Sparsity]:
        return site.known.live, site.known.live & site.known.result

    def expand(self, builder: Builder, site: Site, *operands: Any) -> Number:
        return _masked(builder, super().expand(builder, site, *operands), site.known.result)


def _masked(builder: Builder, number: Number, sparsity: Sparsity) -> Number:
    return each_part(lambda part: builder.masked(part, sparsity), number)
