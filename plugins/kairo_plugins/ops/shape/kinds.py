"""The same values as another kind."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    ARRAYS,
    Attribute,
    Builder,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Stream,
    Tensor,
    Type,
    Unit,
    Value,
    as_array,
    declared,
    is_timed,
    reshaped,
    shape_of,
)


class _AsKind(Op):
    takes_frames = True

    def reference(self, run: Run | None, site: Site, x: np.ndarray, *attributes: Any) -> np.ndarray:
        return run.ended(x, next(iter(site.types.values()))) if run else x

    def expand(self, builder: Builder, site: Site, x: Node, *attributes: Any) -> Node:
        return builder.untimed(x).cast(site.result.working_dtype)


class AsTensor(_AsKind):
    """The values of a stream or a field as a tensor. That of a stream needs the whole signal."""

    name = "as_tensor"
    qualified_name = "kairo.as_tensor"
    signature = (Operand("x", ARRAYS),)

    def infer(self, site: Site, x: Value) -> Type:
        return reshaped(x.type, shape_of(x.type))

    def from_types(self, site: Site, x: Value) -> Value | None:
        return x if isinstance(x.type, Tensor) and not is_timed(x.type) else None


class AsStream(_AsKind):
    """A tensor as a stream along its first axis, at `sample_rate`, or else at the scene's rate. It comes all
    at once."""

    name = "as_stream"
    qualified_name = "kairo.as_stream"
    signature = (Operand("t", ARRAYS), Attribute("sample_rate", float, default=None, unit=Unit.HERTZ))

    def infer(self, site: Site, t: Value, sample_rate: float | None) -> Type:
        rate = site.sample_rate if sample_rate is None else declared.checked_rate(sample_rate, "sample_rate")
        return reshaped(Stream(as_array(t.type), rate), shape_of(t.type), keeps_time=True)


class AsField(_AsKind):
    """A tensor of 1 to 3 axes as a field, with the attributes of `like`, and those that are given."""

    name = "as_field"
    qualified_name = "kairo.field.as_field"
    signature = (
        Operand("t", ARRAYS),
        Operand("like", (Field,), default=None, precise=True, integers=True),
        *(Attribute(name, list, default=None) for name in ("boundary", "spacing", "origin")),
        Attribute("centering", str, default=None, choices=("cell", "node")),
    )

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        spacing = given.get("spacing")
        return self, given | {"spacing": declared.stated_spacing(spacing)} if isinstance(
            spacing, Value
        ) else given

    def infer(self, site: Site, t: Value, like: Value | None, *attributes: Any) -> Field:
        names = (parameter.name for parameter in self.signature[2:])
        stated = {name: value for name, value in zip(names, attributes, strict=True) if value is not None}
        field = declared.field_type(as_array(t.type), t.type.rank, stated)
        if not like or not isinstance(model := like.type, Field):
            return field
        if model.rank != field.rank:
            raise Mismatch(f"a {t.type} cannot be like a {model}", argument="like")
        grid = replace(model.grid, **{name: getattr(field.grid, name) for name in stated})
        cuts = () if stated.keys() & {"spacing", "origin"} else model.cuts
        return replace(
            field,
            grid=grid,
            domain=model.domain,
            stated=model.stated | field.stated,
            disputed=model.disputed - field.stated,
            cuts=cuts,
        )
