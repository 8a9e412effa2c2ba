"""Ops that the language has no name for, with which MLIR's standard dialects are computed as written."""

from dataclasses import replace

import numpy as np

from kairo_tool.api import (
    F16,
    F32,
    I32,
    PLACE,
    Attribute,
    Builder,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Sparsity,
    Strength,
    Tensor,
    Type,
    Value,
    aligned,
    common_type,
    mul_add,
    select,
)

_LEAST, _GREATEST = -(2**31), 2**31 - 1
_TOO_LARGE = "the integer %g does not fit the 32 bits in which Kairo holds i64 and index; use f64"


class _Pointwise(Op):
    name = None
    foldable = pointwise = True


class Wrap(_Pointwise):
    """The low 32 bits of a whole number, which it then stays, even if it was a literal or a param."""

    qualified_name = "kairo.standard.wrap"
    signature = (Operand("x", (Scalar, Tensor), real=True),)

    def infer(self, site: Site, x: Value) -> Type:
        return replace(x.type, element=Element(I32), strength=Strength.ARRAY)

    def reference(self, run: Run | None, site: Site, x: np.ndarray) -> np.ndarray:
        return x.astype(np.int64).astype(np.int32).astype(np.int64)

    def expand(self, builder: Builder, site: Site, x: Node) -> Node:
        return x.cast(I32)


class Fitting(_Pointwise):
    """The integer `x`, unless `exact`, which is the same computed in f64, shows that it has wrapped."""

    qualified_name = "kairo.standard.fitting"
    signature = (
        Operand("x", (Scalar, Tensor), real=True),
        Operand("exact", (Scalar, Tensor), real=True),
        Attribute("line", str, PLACE, internal=True),
    )

    def infer(self, site: Site, x: Value, exact: Value, line: str | None) -> Type:
        return x.type

    def sparsity(self, site: Site, x: Sparsity, exact: Sparsity, line: str | None) -> Sparsity:
        return x

    def reference(
        self, run: Run | None, site: Site, x: np.ndarray, exact: np.ndarray, line: str | None
    ) -> np.ndarray:
        if (outside := exact[(exact < _LEAST) | (exact > _GREATEST)]).size:
            raise Mismatch(_TOO_LARGE.replace("%g", f"{outside[0]:.15g}"))
        return x

    def expand(self, builder: Builder, site: Site, x: Node, exact: Node, line: str | None) -> Node:
        place = f"{line}: ".replace("%", "%%") if line else ""
        builder.refuse((exact < _LEAST) | (exact > _GREATEST), place + _TOO_LARGE, exact)
        return x


class RoundToBf16(_Pointwise):
    """The nearest bf16, ties to even, held in an f32."""

    qualified_name = "kairo.standard.bf16"
    signature = (Operand("x", real=True),)

    def infer(self, site: Site, x: Value) -> Type:
        return replace(x.type, element=Element(F32), strength=Strength.ARRAY)

    def reference(self, run: Run | None, site: Site, x: np.ndarray) -> np.ndarray:
        bits = x.astype(np.float32).view(np.uint32)
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
        return np.where(np.isnan(x), np.nan, rounded.view(np.float32).astype(float))

    def expand(self, builder: Builder, site: Site, x: Node) -> Node:
        x = x.cast(F32)
        bits = x.bitcast(I32)
        rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
        return select(x.equal(x), rounded.bitcast(F32), x)


class FusedMultiplyAdd(_Pointwise):
    """`a * b + c`, rounded once on every machine that has the instruction."""

    qualified_name = "kairo.standard.fma"
    signature = tuple(Operand(name, real=True) for name in "abc")

    def infer(self, site: Site, *operands: Value) -> Type:
        return common_type([operand.type for operand in operands], floating=True)

    def sparsity(self, site: Site, a: Sparsity, b: Sparsity, c: Sparsity) -> Sparsity:
        return (a & b) | c

    def reference(self, run: Run | None, site: Site, *operands: np.ndarray) -> np.ndarray:
        a, b, c = (aligned(x, t, site.result) for x, t in zip(operands, site.types.values(), strict=True))
        return np.asarray(a.astype(np.longdouble) * b + c, float)

    def expand(self, builder: Builder, site: Site, *operands: Node) -> Node:
        dtype = site.result.working_dtype
        a, b, c = (operand.cast(dtype).cast(F32 if dtype is F16 else dtype) for operand in operands)
        return mul_add(a, b, c).cast(dtype)


OPS = (Wrap(), Fitting(), RoundToBf16(), FusedMultiplyAdd())
