"""A sum of products over indices, as the matrix product that it equals."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kairo_tool.ir import construct, scenes
from kairo_tool.ir.dtype import F16
from kairo_tool.ir.scenes import Value
from kairo_tool.ir.types import is_timed, shape_of

_PRODUCT, _READ = "kairo.mul", "kairo.index.read"
_ROLES = ((True, True), (True, False), (False, True))
"""Whether the left and the right factor depend on an index of a stack, of the rows and of the columns."""


def _is(value: Value, op: str) -> bool:
    return isinstance(value, scenes.Call) and value.op.qualified_name == op


def _axes_of(value: Value) -> set[int]:
    """Those of the indices that it depends on."""
    return {axis for axis, length in enumerate(shape_of(value.type)) if length != 1}


def _factors(value: Value) -> list[Value]:
    pending, factors = [value], list[Value]()
    while pending:
        if _is(value := pending.pop(), _PRODUCT) and value.type.rank:
            pending += reversed(value.operands)
        else:
            factors.append(value)
    return factors


@dataclass
class Contraction:
    make: Callable[..., Value]
    """Applies an op, by its name after "kairo.", to arguments by name."""
    summed: Sequence[Value]
    """The indices that the sum binds, which have the last axes."""

    def product(self, terms: Value) -> Value | None:
        """None where a matrix product would store as much as there are terms, or would be none."""
        element, rank = terms.type.element, terms.type.rank
        inner = sorted({axis for index in self.summed for axis in _axes_of(index)})
        kept, factors = sorted(_axes_of(terms).intersection(range(rank - len(self.summed)))), _factors(terms)
        if any(factor.type.rank not in (0, rank) for factor in factors):
            return None
        if not (inner and kept) or element.components or not element.dtype.is_float:
            return None
        sides = [[f for f in factors if (kept[-1] in _axes_of(f)) == is_right] for is_right in (False, True)]
        if any(is_timed(factor.type) for factor in sides[1]):
            sides.reverse()
        ours, theirs = ({axis for factor in side for axis in _axes_of(factor)} for side in sides)
        stacks, rows, columns = ([k for k in kept if (k in ours, k in theirs) == has] for has in _ROLES)
        are_arrays = all(len(side) == 1 and _is(side[0], _READ) for side in sides)
        if not ours & theirs >= set(inner) or not (are_arrays or (rows and columns)):
            return None
        if is_timed(terms.type) and (stacks or rows[:1] != [0]):
            return None
        # A factor with no axis of its own is a vector, and time is not merged with other rows.
        lines = [[axis] for axis in rows] if is_timed(terms.type) else [rows] * bool(rows or stacks)
        batch, ends = [[axis] for axis in stacks], [columns] * bool(columns or stacks)
        a, b = self._matrix(sides[0], [*batch, *lines, inner]), self._matrix(sides[1], [*batch, inner, *ends])
        product, order = self.make("tensor.matmul", a=a, b=b), [*stacks, *rows, *columns]
        if any(len(group) != 1 for group in (*lines, *ends)):
            sizes = [self._size(next(f for f in factors if axis in _axes_of(f)), axis) for axis in order]
            sizes[0] = self._size(product, 0) if is_timed(product.type) else sizes[0]
            product = self._reshaped(product, sizes)
        product = self.make("f16", x=product) if element.dtype is F16 else product
        return self._rearranged(
            product, [order.index(k) if k in order else None for k in range(rank - len(self.summed))]
        )

    def _matrix(self, factors: Sequence[Value], groups: Sequence[Sequence[int]]) -> Value:
        """With an axis for each group of indices."""
        order = [axis for group in groups for axis in group]
        factor = functools.reduce(lambda a, b: self.make("mul", a=a, b=b), factors)
        if isinstance(factor, scenes.Call) and _is(factor, _READ):
            source, stated = factor.arguments
            value = self._rearranged(source, [int(stated.split()[axis]) for axis in order])
        else:
            factor = self.make("index.cover", x=factor, indices=tuple(self.summed))
            value = self.make("index.relayout", x=factor, axes=" ".join(map(str, order)))
        if all(len(group) == 1 for group in groups):
            return value
        sizes = (
            [self._size(value, order.index(axis)) for axis in group] or [construct.literal(1)]
            for group in groups
        )
        return self._reshaped(
            value, [functools.reduce(lambda a, b: self.make("mul", a=a, b=b), each) for each in sizes]
        )

    def _size(self, value: Value, axis: int) -> Value:
        return self.make("size", x=value, axis=axis)

    def _reshaped(self, value: Value, sizes: Sequence[Value]) -> Value:
        return self.make("reshape", x=value, shape=self.make("list", items=tuple(sizes)))

    def _rearranged(self, value: Value, axes: Sequence[int | None]) -> Value:
        return self.make(
            "tensor.rearrange", x=value, axes=" ".join("_" if k is None else str(k) for k in axes)
        )
