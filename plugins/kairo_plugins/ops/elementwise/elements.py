"""Ops that change what an element is: casts, and making or taking apart complex numbers and vectors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.elementwise import complex_math
from kairo_plugins.ops.elementwise.base import Elementwise, Number, as_complex, convert, no_unit
from kairo_tool.api import (
    F16,
    F32,
    F64,
    Attribute,
    Builder,
    Complex,
    DType,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Sparsity,
    Spread,
    Strength,
    Type,
    Value,
    Vector,
    aligned,
    common_type,
    declared,
    zero_like,
)


class Cast(Op):
    signature = (Operand("x"),)
    foldable = pointwise = True

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.name = str(dtype)
        self.qualified_name = f"kairo.{dtype}"

    @property
    def summary(self) -> str:
        return f"`x` rounded to {self.dtype}, which it then stays, even if it was a literal or a param."

    def infer(self, site: Site, x: Value) -> Type:
        element = x.type.element
        if self.dtype is F16 and (element.complex or element.components):
            raise Mismatch(f"f16 is for real numbers, not for {element}")
        return replace(x.type, element=replace(element, dtype=self.dtype), strength=Strength.ARRAY)

    def reference(self, run: Run | None, site: Site, x: np.ndarray) -> np.ndarray:
        return np.asarray(
            x if run and run.smooth else x.astype(site.result.element.numpy),
            complex if site.result.element.complex else float,
        )

    def expand(self, builder: Builder, site: Site, x: Node) -> Node:
        return x.cast(self.dtype)


class _Assemble(Op):
    """Makes one element of several real numbers."""

    spread = Spread.NONE
    foldable = pointwise = True

    @staticmethod
    def promoted(parts: Sequence[Value]) -> Type:
        result = common_type([part.type for part in parts], floating=True)
        return result.of(replace(result.element, dtype=F32)) if result.element.dtype is F16 else result

    @staticmethod
    def stacked(site: Site, arrays: Sequence[np.ndarray], types: Sequence[Type]) -> np.ndarray:
        real = site.result.of(types[0].element)
        parts = [aligned(array, type_, real) for array, type_ in zip(arrays, types, strict=True)]
        return np.stack(np.broadcast_arrays(*parts), axis=-1).astype(float)


class MakeComplex(_Assemble):
    """The complex number `re + i im`."""

    name = "complex"
    qualified_name = "kairo.complex"
    signature = (Operand("re", real=True), Operand("im", real=True))

    def infer(self, site: Site, re: Value, im: Value) -> Type:
        result = self.promoted((re, im))
        return result.of(replace(result.element, complex=True))

    def reference(self, run: Run | None, site: Site, re: np.ndarray, im: np.ndarray) -> np.ndarray:
        return self.stacked(site, (re, im), list(site.types.values())).view(complex)[..., 0]

    def expand(self, builder: Builder, site: Site, re: Node, im: Node) -> Number:
        return convert(Complex(re, im), site.result.working_dtype)


class MakeVector(_Assemble):
    """A vector of these components."""

    name = "vec"
    qualified_name = "kairo.vec"
    signature = (Operand("components", real=True, variadic=True),)

    def infer(self, site: Site, components: tuple[Value, ...]) -> Type:
        result = self.promoted(components)
        return result.of(declared.vector(result.element.dtype, len(components)))

    def reference(self, run: Run | None, site: Site, components: tuple[np.ndarray, ...]) -> np.ndarray:
        return self.stacked(site, components, site.types["components"])

    def expand(self, builder: Builder, site: Site, components: tuple[Node, ...]) -> Vector:
        return Vector(component.cast(site.result.working_dtype) for component in components)


class Component(Op):
    """`v[k]`: one component of a vector. A negative `k` counts from the end."""

    name = "component"
    qualified_name = "kairo.component"
    signature = (Operand("v"), Attribute("k", int))
    spread = Spread.NONE
    foldable = pointwise = True

    def infer(self, site: Site, v: Value, k: int) -> Type:
        width = v.type.element.components
        if not width:
            raise Mismatch(f"a {v.type} has no components", argument="v")
        if not -width <= k < width:
            raise Mismatch(f"a {v.type.element} has no component {k}", f"they are 0 to {width - 1}", "k")
        return v.type.of(replace(v.type.element, components=None))

    def reference(self, run: Run | None, site: Site, v: np.ndarray, k: int) -> np.ndarray:
        return v[..., k]

    def expand(self, builder: Builder, site: Site, v: Vector, k: int) -> Node:
        return v[k]


class Angle(Elementwise):
    """It keeps no zeros, since that of -0 is pi."""

    def sparsity(self, site: Site, z: Sparsity) -> Sparsity:
        return Sparsity.of(site.result)


def _part(name: str, description: str, numpy: Any, real: Any, on_complex: Any) -> Elementwise:
    return Elementwise(name, "z", description, numpy, real, on_complex, gives_real=True)


OPS = (
    *map(Cast, (F16, F32, F64)),
    MakeComplex(),
    MakeVector(),
    Component(),
    _part("real", "The real part.", np.real, lambda x: x, lambda z: z.real),
    _part("imag", "The imaginary part.", np.imag, zero_like, lambda z: z.imag),
    Elementwise("conj", "z", "The conjugate.", np.conj, lambda x: x, lambda z: Complex(z.real, -z.imag)),
    Angle(
        "angle", "z", "The argument, in radians from -pi to pi.", np.angle,
        lambda x: complex_math.angle(as_complex(x)), complex_math.angle,
        floating=True, gives_real=True, units=no_unit,
    ),
)  # fmt: skip
