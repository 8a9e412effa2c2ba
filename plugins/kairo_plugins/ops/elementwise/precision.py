"""Ops with which a function works in another precision than its argument's, and goes back."""

from typing import Any

from kairo_plugins.ops.elementwise.elements import Cast
from kairo_tool.api import F16, F32, Op, Operand, Site, Strength, Type, Value


class _MaybeCast(Op):
    """It comes to a cast, or else to its first operand as that is."""

    looks_up = True

    def infer(self, site: Site, x: Value, *others: Value) -> Type:
        return x.type

    def from_types(self, site: Site, x: Value, *others: Value) -> Value:
        return x


class Widen(_MaybeCast):
    """`f32(x)` if `x` is `f16`, and else `x` as it is."""

    name = "widen"
    qualified_name = "kairo.widen"
    signature = (Operand("x"),)

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        x = given.get("x")
        return Cast(F32) if isinstance(x, Value) and x.type.element.dtype is F16 else self, given


class CastLike(_MaybeCast):
    """`x` in the precision of `like`, if that is a float array. Only the type of `like` is used."""

    name = "cast_like"
    qualified_name = "kairo.cast_like"
    signature = (Operand("x"), Operand("like", meets=False))

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        x, like = given.get("x"), given.get("like")
        if not isinstance(x, Value) or not isinstance(like, Value) or like.type.strength < Strength.LOADED:
            return self, given
        dtype = like.type.element.dtype
        return Cast(dtype) if dtype.is_float and dtype is not x.type.element.dtype else self, given
