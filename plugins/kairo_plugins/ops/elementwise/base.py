"""What all element-wise ops share: promotion, broadcasting and the choice of real or complex code."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    F16,
    F32,
    I32,
    Builder,
    Complex,
    DType,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Spread,
    Type,
    Unit,
    Value,
    aligned,
    broadcast,
    common_space,
    common_type,
    same_unit,
    select,
    zero_like,
)

Number = Node | Complex
UnitRule = Callable[[Sequence[Unit | None]], Unit | None]


def no_unit(units: Sequence[Unit | None]) -> None:
    """Any unit may go in, since a product such as `2 * pi * f * t` keeps the unit of `f`."""


@dataclass(eq=False)
class Elementwise(Op):
    """An op given by one row of a table."""

    name: str
    operands: str
    """Their names, with spaces between; "*" before the last makes it variadic."""
    description: str
    numpy: Callable[..., Any]
    real: Callable[..., Node]
    complex: Callable[..., Number] | None = None
    """Its operands are `Complex`, except that real ones stay `Node`s if `mixes` is set."""
    _: KW_ONLY
    floating: bool = False
    """Whether integers become floats."""
    gives_real: bool = False
    mixes: bool = False
    units: UnitRule = same_unit
    namespace: str = "kairo"

    spread = Spread.COMPONENTS
    foldable = True
    pointwise = True

    def __post_init__(self) -> None:
        self.qualified_name = f"{self.namespace}.{self.name}"
        self.signature = tuple(
            Operand(n.lstrip("*"), variadic=n.startswith("*")) for n in self.operands.split()
        )

    @property
    def summary(self) -> str:
        return self.description

    def unit(self, units: Sequence[Unit | None]) -> Unit | None:
        return self.units(units)

    def working_type(self, site: Site) -> Type:
        """The type that all operands are brought to."""
        return common_type(flatten(site.types.values()), self.floating)

    def infer(self, site: Site, *operands: Value | tuple[Value, ...]) -> Type:
        result = self.working_type(site)
        if result.element.complex and not self.complex:
            raise Mismatch(f"{self.name} does not take complex values", "use abs, real or imag first")
        return result.of(replace(result.element, complex=False)) if self.gives_real else result

    def reference(self, run: Run | None, site: Site, *operands: Any) -> np.ndarray:
        working = site.result
        arrays = [
            aligned(
                array.astype(float) if array.dtype.kind == "i" and working.element.dtype.is_float else array,
                t,
                working,
            )
            for array, t in zip(flatten(operands), flatten(site.types.values()), strict=True)
        ]
        if run and run.rounded and self.working_type(site).working_dtype is F16:
            arrays = [np.where(np.isinf(a.astype("f2")), a, a.astype("f2")) for a in arrays]
        result = np.asarray(self.numpy(*arrays))
        if working.working_dtype is I32 and result.dtype.kind == "i":
            return result.astype(np.int32).astype(np.int64)
        return (
            result.astype(float if working.element.dtype.is_float else np.int64)
            if result.dtype == bool
            else result
        )

    def expand(self, builder: Builder, site: Site, *operands: Any) -> Number:
        working = self.working_type(site)
        dtype = working.working_dtype
        numbers = [_as_half(n) if dtype is F16 else convert(n, dtype) for n in flatten(operands)]
        if working.element.complex:
            assert self.complex
            result = self.complex(*(numbers if self.mixes else map(as_complex, numbers)))
        else:
            result = self.real(*numbers)
        space = common_space(part.space for number in numbers for part in parts(number))
        return each_part(lambda part: broadcast(part.cast(dtype), space), result)


def _as_half(x: Node) -> Node:
    """Rounded to f16, but in f32, in which it is computed with. A scalar too large for f16 stays as it is."""
    half = x.cast(F16).cast(F32)
    return half if x.space or x.dtype is F16 else select(half.is_finite(), half, x.cast(F32))


def flatten(arguments: Iterable[Any]) -> list[Any]:
    """The arguments, with the items of a variadic one in its place."""
    return [item for argument in arguments for item in (argument if type(argument) is tuple else (argument,))]


def parts(number: Number) -> tuple[Node, ...]:
    return number if isinstance(number, Complex) else (number,)


def each_part(function: Callable[[Node], Node], number: Number) -> Number:
    return Complex(*map(function, number)) if isinstance(number, Complex) else function(number)


def convert(number: Number, dtype: DType) -> Number:
    return each_part(lambda part: part.cast(dtype), number)


def as_complex(number: Number) -> Complex:
    return number if isinstance(number, Complex) else Complex(number, zero_like(number))
