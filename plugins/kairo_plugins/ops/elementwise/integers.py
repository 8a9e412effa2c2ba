"""Making integers, and their bits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.elementwise.base import Elementwise, no_unit
from kairo_tool.api import (
    F16,
    F32,
    I32,
    I64,
    Builder,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Strength,
    Type,
    Value,
    apply,
    select,
)

_LEAST, _GREATEST = -(2**31), 2**31 - 1


class ToInteger(Op):
    """`x` cut towards zero to an `i32`. It saturates, and NaN gives 0."""

    name = "i32"
    qualified_name = "kairo.i32"
    signature = (Operand("x", real=True, precise=True),)
    foldable = pointwise = True

    def infer(self, site: Site, x: Value) -> Type:
        strength = Strength.LITERAL if x.type.strength is Strength.LOADED else x.type.strength
        return replace(x.type, element=Element(I32), strength=strength, spectrum=None)

    def reference(self, run: Run | None, site: Site, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.nan_to_num(x).clip(_LEAST, _GREATEST), np.int64)

    def expand(self, builder: Builder, site: Site, x: Node) -> Node:
        if x.dtype is I64:
            return apply("min", apply("max", x, _LEAST), _GREATEST).cast(site.result.working_dtype)
        if x.dtype.is_float:
            x = x.cast(F32) if x.dtype is F16 else x
            inside = select(abs(x) < 2**31, x, 0).cast(I32)
            x = select(x >= 2**31, _GREATEST, select(x <= _LEAST, _LEAST, inside))
        return x.cast(site.result.working_dtype)


class _OnBits(Elementwise):
    """Literals and params are wider than 32 bits, but wrap here as arrays do."""

    def infer(self, site: Site, *operands: Any) -> Type:
        for name, type_ in site.types.items():
            if type_.element.dtype.is_float:
                raise Mismatch(
                    f"{self.name} takes i32 values, not {type_.element}", "convert with i32(x)", name
                )
        return super().infer(site, *operands)

    def reference(self, run: Run | None, site: Site, *operands: Any) -> np.ndarray:
        return super().reference(run, site, *(x.astype(np.int32) for x in operands)).astype(np.int64)


def _on_bits(name: str, description: str, numpy: Any, real: Callable[[Node, Node], Node]) -> Elementwise:
    return _OnBits(
        name, "a b", description, numpy, lambda a, b: real(a.cast(I32), b.cast(I32)), units=no_unit
    )


def _fits(count: Node) -> Node:
    return (count >= 0) & (count < 32)


OPS = (
    ToInteger(),
    _on_bits("bit_and", "The bits that both `i32` values have.", np.bitwise_and, Node.__and__),
    _on_bits("bit_or", "The bits that either has.", np.bitwise_or, Node.__or__),
    _on_bits("bit_xor", "The bits that just one has.", np.bitwise_xor, Node.__xor__),
    _on_bits(
        "shift_left", "`a` with its bits moved up by `b`, as in NumPy. It wraps.", np.left_shift,
        lambda a, b: select(_fits(b), a << (b & 31), 0),
    ),
    _on_bits(
        "shift_right", "`a` with its bits moved down by `b`. It keeps its sign.", np.right_shift,
        lambda a, b: a >> select(_fits(b), b, 31),
    ),
)  # fmt: skip
