"""Python's `a // b`."""

from typing import Any

import numpy as np

from kairo_plugins.ops.elementwise.base import Elementwise, Number, no_unit
from kairo_tool.api import Builder, Mismatch, Node, Run, Site, Sparsity, Type, apply, select, stop_gradient

_BY_ZERO = "floor_div cannot divide an integer by 0"


def _floor_div(a: Node, b: Node) -> Node:
    if not a.dtype.is_float:
        return apply("floor_quotient", a, b)
    # The floor of the rounded quotient would be 10 for 1 // 0.1, which is 9.
    rest = apply("fmod", a, b)
    nearly = (a - rest) / b - (rest.differs(0) & (rest < 0).differs(b < 0)).cast(a.dtype)
    whole = apply("floor", nearly)
    whole = select(nearly - whole > 0.5, whole + 1, whole)
    return stop_gradient(
        select(b.equal(0), a / b, select(whole.equal(0), apply("copysign", 0.0, a / b), whole))
    )


class _FloorDiv(Elementwise):
    def infer(self, site: Site, *operands: Any) -> Type:
        result, divisor = super().infer(site, *operands), operands[1].constant
        if not result.element.dtype.is_float and divisor is not None and not divisor.all():
            raise Mismatch(_BY_ZERO, argument="b")
        return result

    def liveness(self, site: Site, a: Sparsity, b: Sparsity) -> tuple[Sparsity, Sparsity]:
        """All of the divisor is checked."""
        return site.known.live, Sparsity(b.shape)

    def reference(self, run: Run | None, site: Site, *operands: Any) -> np.ndarray:
        if run and not site.result.element.dtype.is_float and not operands[1].all():
            raise Mismatch(_BY_ZERO)
        return super().reference(run, site, *operands)

    def expand(self, builder: Builder, site: Site, *operands: Any) -> Number:
        if not site.result.element.dtype.is_float:
            builder.refuse(operands[1].equal(0), _BY_ZERO)
        return super().expand(builder, site, *operands)


FLOOR_DIV = _FloorDiv(
    "floor_div", "a b", "Python's `a // b`. Of integers it is an `i32`, and a `b` of 0 is then an error.",
    np.floor_divide, _floor_div, units=no_unit,
)  # fmt: skip
