"""Where a slice of a field lies on that field's grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_plugins.ops.shape.measures import first_part
from kairo_tool.api import (
    I32,
    I64,
    Attribute,
    Builder,
    Cut,
    Element,
    Field,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Spread,
    Strength,
    Type,
    Value,
    apply,
    construct,
    select,
)


def cuts_of(site: Site, u: Value, slices: Sequence[tuple[Value | None, int]]) -> tuple[Cut, ...]:
    """Each slice is given by its start, if it has one, and its step."""
    cuts = []
    for axis, (bound, step) in enumerate(slices):
        earlier = site.types["x"].cut(axis)
        known = 0 if bound is None else -1 if bound.constant is None else int(bound.constant)
        start = earlier.start
        if step > 0 and known >= 0 and isinstance(start, int):
            start += known * earlier.step
        elif start is not None and (step < 0 or known):
            given = {"u": u, "axis": axis, "earlier": start, "stride": earlier.step}
            start = construct.call(SliceStart(), given | {"bound": bound or -1}, site.sample_rate)
        cuts.append(Cut(start, earlier.step * step))
    return tuple(cuts)


def cuts_of_padded(site: Site, u: Value, widths: Sequence[int | Value]) -> tuple[Cut, ...]:
    """With so many points before the first of each axis."""
    cuts = []
    for axis, width in enumerate(widths):
        start, step = (cut := site.types["x"].cut(axis)).start, cut.step
        if isinstance(start, int) and isinstance(width, int):
            start -= width * step
        elif start is not None and width != 0:
            given = {"u": u, "axis": axis, "earlier": start, "stride": step, "bound": width, "pads": True}
            start = construct.call(SliceStart(), given, site.sample_rate)
        cuts.append(Cut(start, step))
    return tuple(cuts)


class SliceStart(Op):
    """On its grid, the first point of a slice of `u`, whose own points are at `earlier + i * stride`. If it
    `pads`, the bound is a number of points before the first."""

    name = None
    qualified_name = "kairo.slice_start"
    signature = (
        Operand("u", (Field,), precise=True),
        Operand("earlier", (Scalar,), real=True),
        Operand("bound", (Scalar,), real=True),
        Attribute("axis", int),
        Attribute("stride", int),
        Attribute("pads", bool, default=None),
    )
    spread = Spread.NONE

    def infer(self, site: Site, *arguments: Any) -> Type:
        return Scalar(Element(I32), strength=Strength.PARAM)

    def reference(
        self,
        run: Run,
        site: Site,
        u: np.ndarray,
        earlier: np.ndarray,
        bound: np.ndarray,
        axis: int,
        stride: int,
        pads: bool | None,
    ) -> np.ndarray:
        length, at = u.shape[1 + axis], int(bound.flat[0])
        first = -at if pads else min(max(at + length, 0) if at < 0 else at, length - 1)
        return np.array([earlier.flat[0] + stride * first])

    def expand(
        self,
        builder: Builder,
        site: Site,
        u: Any,
        earlier: Node,
        bound: Node,
        axis: int,
        stride: int,
        pads: bool | None,
    ) -> Node:
        length, at = builder.extent(first_part(u), axis), bound.cast(I64)
        first = -at if pads else apply("min", select(at < 0, apply("max", at + length, 0), at), length - 1)
        return earlier.cast(I64) + first * stride
