"""Matrix products, and the masks by which they leave rows and columns out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kairo_tool.ir import masks, size
from kairo_tool.ir.access import (
    Access,
    Along,
    Anywhere,
)
from kairo_tool.ir.dtype import F16, F32
from kairo_tool.ir.maps import Identity
from kairo_tool.ir.node import Node, broadcast, node
from kairo_tool.ir.primitive import Call, Primitive
from kairo_tool.ir.space import clock_of

if TYPE_CHECKING:
    from kairo_tool.ir.gradients.tape import Tape


@dataclass(frozen=True)
class Matmul(Primitive):
    """`a @ b`, in f32 if they are f16. Of the factor `sparse`, 0 or 1, only the flagged `tiles` count; or it
    has at most two values that are not zero in each four along the inner axis; or it is a constant whose
    zeros are `scattered`, and so many that a kernel does well to go through the other entries."""

    sparse: int = 0
    tiles: tuple[str, ...] = ()
    """For each 16 rows of a left factor, or columns of a right one, a mask over the inner axis's tiles."""
    two_of_four: bool = False
    scattered: bool = False
    arity = 2

    def tile_flags(self) -> np.ndarray | None:
        return np.array(list(map(masks.parse, self.tiles))) if self.tiles else None

    def verify(self, value: Node) -> None:
        a, b = value.operands
        self.require(len(value.space) == len(a.space) > 0 and len(b.space) > 1, "it multiplies matrices")
        self.require(
            a.dtype is b.dtype and value.dtype is (F32 if a.dtype is F16 else a.dtype), "its types differ"
        )

    def reads(self, value: Node) -> Sequence[Access]:
        a, b = value.operands
        return [Along((len(a.space) - 1,)), Along((len(b.space) - 2,))]

    def per_sample(self, value: Node) -> Node | None:
        is_by_rows = len(value.space) > 1 and len(value.operands[1].space) == 2
        return node(SampleMatmul(), value.dtype, value.space, *value.operands) if is_by_rows else None

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        a, b = (x.astype(value.dtype.numpy) for x in operands)
        left = a[:, None] if a.ndim == 2 else a
        right = np.expand_dims(b, list(range(1, 1 + left.ndim - b.ndim)))
        if (flags := self.tile_flags()) is not None:
            kept = flags.repeat(masks.TILE, 0).repeat(masks.TILE, 1)
            if self.sparse:
                right = np.where(kept.T[: b.shape[-2], : b.shape[-1]], right, 0)
            else:
                left = np.where(kept[: left.shape[-2], : a.shape[-1]], left, 0)
        return (left @ right)[:, 0] if a.ndim == 2 else left @ right

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        builder, (a, b) = tape.builder, (x.cast(value.dtype) for x in value.operands)

        def swapped(x: Node) -> Node:
            *leading, rows, columns = range(len(x.space))
            return builder.transpose(x, [*leading, columns, rows])

        def product(left: Node, right: Node) -> Node:
            """An outer product is element-wise, and so joins the work around it."""
            is_outer = left.space[-1] == 1 and len(left.space) >= len(right.space)
            return left * right if is_outer else builder.matmul(left, right)

        if position == 0:
            if not tape.in_cycle:
                rank = len(cotangent.space)
                is_used = tape.is_used(cotangent, range(rank - 1) if len(b.space) == 2 else [rank - 2])
                b = tape.spared(b, builder.transpose(is_used, range(rank)[-len(b.space) :]))
            return product(cotangent, swapped(b))
        a, cotangent = (builder.untimed(x) for x in (broadcast(a, (*cotangent.space[:-1], 1)), cotangent))
        factors = [tape.spared(a, tape.is_used(cotangent, [len(a.space) - 1])), cotangent]
        if len(b.space) == 2:
            rows = size.multiply(*(builder.length(cotangent, k) for k in range(len(a.space) - 1)))
            factors = [builder.reshape(x, [rows, builder.length(x, -1)]) for x in factors]
        return product(swapped(factors[0]), factors[1])


@dataclass(frozen=True)
class SampleMatmul(Matmul):
    """The same in a cycle of feedback, where it is a loop at each point."""

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        return super().evaluate(call, value, operands[0][:, call.indices(value)[0].ravel()], operands[1])


@dataclass(frozen=True)
class _Masked(Identity):
    patterns: tuple[str, ...]
    """Of the planes, the rows and the columns."""

    def reads(self, value: Node) -> Sequence[Access]:
        return [Anywhere()]

    def per_sample(self, value: Node) -> Node:
        return value

    def _undone(self, inverse: type[_Masked], value: Node, cotangent: Node) -> Node:
        space = value.operands[0].space
        space = (cotangent.space[0], *space[1:]) if clock_of(space) else space
        return node(inverse(self.patterns), value.dtype, space, cotangent)

    def _flagged(self, shape: Sequence[int]) -> list[tuple[int, np.ndarray]]:
        """Each axis that is masked, with its flags."""
        masked = ((axis, pattern) for axis in (-3, -2, -1) if (pattern := self.patterns[axis]) != "1")
        return [(axis, masks.repeated(masks.parse(pattern), shape[axis])) for axis, pattern in masked]


@dataclass(frozen=True)
class Pick(_Masked):
    """Only the flagged planes, rows and columns."""

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (array,) = operands
        for axis, flags in self._flagged(array.shape):
            array = array.compress(flags, axis)
        return array

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        return self._undone(Spread, value, cotangent)


@dataclass(frozen=True)
class Spread(_Masked):
    """The reverse, with zeros between."""

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        (array,) = operands
        for axis, flags in self._flagged(call.shape(value)):
            padded = np.insert(array, 0, 0, axis)
            array = padded.take(np.cumsum(flags) * flags, axis)
        return array

    def adjoint(self, tape: Tape, value: Node, cotangent: Node, position: int) -> Node:
        return self._undone(Pick, value, cotangent)


@dataclass(frozen=True)
class Flags(Primitive):
    """A mask as truth values, along the first axis."""

    pattern: str
    arity = 0

    def evaluate(self, call: Call, value: Node, *operands: np.ndarray) -> Any:
        flags = masks.parse(self.pattern)
        return flags[call.indices(value)[0] % len(flags)][None]
