"""Transforms along any one axis."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.transform import rules
from kairo_tool.api import (
    Attribute,
    Builder,
    Clock,
    Complex,
    Node,
    Pace,
    Run,
    Site,
    Size,
    Spread,
    Tensor,
    Type,
    broadcast,
    check_axis,
    clock_of,
    common_space,
    size,
    sizes_of,
)

AXIS = Attribute("axis", int, default=-1)


def transformed_along(
    builder: Builder, z: Complex, axis: int, inverse: bool, pace: Pace = Pace.WHOLE
) -> Complex:
    """The axis is counted from the last. Any other is the one before the last, once those after it are
    one."""
    if axis == -1:
        return builder.fft(z, axis, inverse, pace)
    space = common_space(part.space for part in z)
    if clock_of(space) and -axis < len(space):
        order = [*range(len(space))]
        order[axis], order[-1] = order[-1], order[axis]
        turned = builder.fft(
            Complex(*(builder.transpose(broadcast(x, space), order) for x in z)), -1, inverse
        )
        return Complex(*(builder.transpose(part, order) for part in turned))
    parts = [builder.untimed(broadcast(part, space)) for part in z]
    shape = sizes_of(parts[0].space)
    planes = [
        builder.reshape(part, (*shape[: axis + 1], size.multiply(*shape[axis + 1 :]))) for part in parts
    ]
    return Complex(*(builder.reshape(part, shape) for part in builder.fft(Complex(*planes), -2, inverse)))


def from_the_last(type_: Type, axis: int) -> int:
    """The same axis, counted from the last."""
    check_axis(type_, axis)
    return axis % type_.rank - type_.rank


def with_length(type_: Type, axis: int, length: int | None) -> Type:
    if not isinstance(type_, Tensor):
        return type_
    return replace(
        type_, shape=tuple(length if k == axis % type_.rank else n for k, n in enumerate(type_.shape))
    )


def reference_lines(run: Run, site: Site, x: np.ndarray, axis: int) -> tuple[np.ndarray, int]:
    """For a reference: the operand, and the axis from the last."""
    source = next(iter(site.types.values()))
    return run.ended(x, source) if axis % source.rank == 0 else x, from_the_last(source, axis)


def resized_to(builder: Builder, x: Node, axis: int, length: Size) -> Node:
    """Cut, or padded with zeros, along an axis that is counted from the last."""
    if builder.length(x, axis) == length:
        return x
    space, clock = list(x.space), clock_of(x.space[axis:])
    space[axis] = Clock(clock.rate, length, Pace.WHOLE) if clock and axis == -1 else length
    return builder.take(x, [builder.index(tuple(space), k) for k in range(axis, 0)])


class OneAxis(rules.RowByRow):
    spread = Spread.NONE

    def axis(self, site: Site, *others: Any) -> int:
        return int(others[[parameter.name for parameter in self.signature].index("axis") - 1])
