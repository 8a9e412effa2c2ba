"""Ops that reorder axes, or add some."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    Attribute,
    Builder,
    Field,
    Mismatch,
    Movement,
    Moving,
    Node,
    Operand,
    Run,
    Site,
    Tensor,
    Type,
    Value,
    reshaped,
    shape_of,
)

Axes = Sequence[int | None]


class Rearrange(Moving):
    """`axes` lists, for each axis of the result, that of `x`, or "_" for a new one of length 1: "1 _ 0".
    Of an axis that it leaves out, the first position is taken. Time stays time if it stays first."""

    name: str | None = None
    qualified_name = "kairo.tensor.rearrange"
    signature: tuple[Operand | Attribute, ...] = (Operand("x"), Attribute("axes", str))

    def axes(self, site: Site, stated: Any) -> Axes:
        words, known = stated.split(), [str(k) for k in range(site.types["x"].rank)]
        if any(word != "_" and (word not in known or words.count(word) > 1) for word in words):
            raise Mismatch(f"'{stated}' are not axes of a {site.types['x']}", argument="axes")
        return [None if word == "_" else int(word) for word in words]

    def infer(self, site: Site, x: Value, stated: Any) -> Type:
        axes = self.axes(site, stated)
        shape = [1 if axis is None else shape_of(x.type)[axis] for axis in axes]
        return reshaped(x.type, shape, keeps_time=list(axes[:1]) == [0])

    def from_types(self, site: Site, x: Value, stated: Any) -> Value | None:
        is_same = list(self.axes(site, stated)) == list(range(x.type.rank))
        return x if is_same and x.type.kind == site.result.kind else None

    def movement(self, site: Site, stated: Any) -> Movement:
        return Movement(site.types["x"], site.result, self.axes(site, stated))

    def reference(self, run: Run | None, site: Site, x: np.ndarray, stated: Any) -> np.ndarray:
        axes, rank = self.axes(site, stated), site.types["x"].rank
        kept = [axis for axis in axes if axis is not None]
        x = x[(slice(None), *(slice(None) if k in kept else 0 for k in range(rank)))]
        x = np.moveaxis(x, [1 + sorted(kept).index(axis) for axis in kept], range(1, 1 + len(kept)))
        return np.expand_dims(x, [1 + k for k, axis in enumerate(axes) if axis is None])

    def expand(self, builder: Builder, site: Site, x: Node, stated: Any) -> Node:
        return builder.transpose(x, self.axes(site, stated))


class Transpose(Rearrange):
    """`numpy.transpose`; but with no `axes`, only the last two are exchanged. A field's attributes go with
    their axes."""

    name = "transpose"
    qualified_name = "kairo.tensor.transpose"
    signature = (Operand("x", (Tensor, Field)), Attribute("axes", list, default=None))

    def axes(self, site: Site, stated: Any) -> Axes:
        source = site.types["x"]
        rank = source.rank
        if stated is None and rank < 2:
            raise Mismatch(f"transpose needs two axes or more, not a {source}", argument="x")
        stated = [*range(rank - 2), rank - 1, rank - 2] if stated is None else stated
        are_axes = isinstance(stated, list) and all(axis in range(-rank, rank) for axis in stated)
        if not are_axes or sorted(axis % rank for axis in stated) != list(range(rank)):
            raise Mismatch(
                f"'axes' of transpose must name each axis of a {source} once, unlike {stated}",
                argument="axes",
            )
        return [int(axis) % rank for axis in stated]

    def infer(self, site: Site, x: Value, stated: Any) -> Type:
        if not isinstance(field := x.type, Field):
            return super().infer(site, x, stated)
        axes = [axis for axis in self.axes(site, stated) if axis is not None]
        cuts = tuple(field.cuts[axis] for axis in axes if field.cuts)
        return replace(field, grid=field.grid.transposed(axes), cuts=cuts)
