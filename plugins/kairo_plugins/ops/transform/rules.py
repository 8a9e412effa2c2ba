"""What the transforms share: their norms, and the types that they take and give."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from kairo_tool.api import (
    F32,
    F64,
    I32,
    Attribute,
    Complex,
    Element,
    Field,
    Mismatch,
    Movement,
    Node,
    Op,
    Site,
    Sparsity,
    Spectrum,
    Stream,
    Strength,
    Tensor,
    Type,
    Value,
    along,
    apply,
    constant,
    zero_like,
)

NORM = Attribute("norm", str, default="ortho", choices=("ortho", "forward", "backward"))
# A transform of a spectrum is a cepstrum, whose own transform is a spectrum again.
_FORWARD = {"time": "frequency", "frequency": "cepstral", "cepstral": "frequency", "space": "k-space"}
_INVERSE = {"frequency": "time", "cepstral": "frequency", "k-space": "space"}

T = TypeVar("T", bound=Type)


def scale(norm: str, count: Node, inverse: bool) -> Node:
    """The factor, in f64, for a transform of `count` values."""
    if norm == "ortho":
        return 1 / apply("sqrt", count.cast(F64))
    return 1 / count.cast(F64) if (norm == "backward") == inverse else constant(1, F64)


def scaled(z: Complex, factor: Node) -> Complex:
    return Complex(*(part * factor.cast(part.dtype) for part in z))


def as_complex(x: Node | Complex, type_: Type) -> Complex:
    """In the precision of that type."""
    parts = x if isinstance(x, Complex) else (x, zero_like(x))
    return Complex(*(part.cast(type_.working_dtype) for part in parts))


def transformed(
    op: str, type_: T, inverse: bool, is_complex: bool, spectrum: Spectrum | None, axis: int | None = None
) -> T:
    """The type of a transform's result, with the operand's shape. A field may be transformed one `axis` after
    another, so then its domain is not checked."""
    element = type_.element
    if element.components and is_complex:
        raise Mismatch(
            f"{op} cannot take vectors, as its result is complex",
            "transform each component, as in v[0]",
            mlir_hint="transform each component, as in kairo.component %v, 0",
        )
    strength = Strength.LOADED if type_.strength is Strength.LOADED else Strength.ARRAY
    dtype = F64 if element.dtype is F64 and type_.strength >= Strength.LOADED else F32
    result = replace(
        type_, element=Element(dtype, is_complex, element.components), strength=strength, spectrum=spectrum
    )
    if isinstance(result, Tensor) and axis in (0, -result.rank) and result.rank > 1:
        return replace(result, frame_rate=None)
    if isinstance(result, Field) and axis is not None and result.rank > 1:
        return replace(result, domain="space" if inverse else "k-space")
    if not isinstance(result, Stream | Field):
        return result
    domains = _INVERSE if inverse else _FORWARD
    if result.domain not in domains:
        wanted = next(name for name in domains if (name in ("space", "k-space")) == isinstance(result, Field))
        raise Mismatch(f"{op} needs a {result.kind} in the {wanted} domain, not the {result.domain} domain")
    result = replace(result, domain=domains[result.domain])
    return replace(result, endless=False, has_tail=False) if isinstance(result, Stream) else result


def spectrum_of(is_real: bool, axes: Iterable[int] = (-1,), **settings: str | bool) -> Spectrum:
    return Spectrum(is_real, settings=frozenset(settings.items()), axes=tuple(axes))


def with_inherited(op: Op, given: dict[str, Any]) -> dict[str, Any]:
    """An inverse's arguments, with those left out taken from the transform that its operand comes from."""
    s, inherited = given.get("s"), {}
    settings = s.type.spectrum.settings if isinstance(s, Value) and s.type.spectrum else ()
    for name in (parameter.name for parameter in op.signature if parameter.name not in given):
        values = sorted((value for setting, value in settings if setting == name), key=str)
        # A product of spectra is a convolution if all but one are unscaled, and that one's norm counts.
        if not values or "ortho" in values:
            continue
        if len(values) > 1:
            spelled = " or ".join(f"{name}={json.dumps(value)}" for value in values)
            raise Mismatch(
                f"'s' of {op.label} comes of transforms that differ in {name}", f"say which: {spelled}"
            )
        inherited[name] = values[0]
    return inherited | given


def comes_from_real(type_: Type, axes: Iterable[int]) -> bool:
    """Whether an inverse along these axes gives a real signal back."""
    return bool(type_.spectrum and type_.spectrum.is_real and type_.spectrum.axes == tuple(axes))


def whole_number(value: Value, name: str, op: str, least: int, most: int) -> int | None:
    """Checks an operand that is a size, and gives it if it is a constant."""
    if value.constant is None:
        if value.type.element.dtype is not I32:
            raise Mismatch(
                f"'{name}' of {op} must be a whole number: a constant or an i32 param", argument=name
            )
        return None
    number = value.constant.item()
    if not least <= number <= most or number != int(number):
        raise Mismatch(
            f"'{name}' of {op} must be a whole number from {least} to {most:,}, not {number:.15g}",
            argument=name,
        )
    return int(number)


def duration(samples: Value | None, result: Type) -> float:
    """Of a stream of a constant length, so that the generators which it meets last as long."""
    if samples is None or samples.constant is None or not isinstance(result, Stream):
        return 0
    return float(samples.constant / result.sample_rate)


class RowByRow(Op):
    """A linear map along one axis, so a line of zeros along it stays one."""

    def axis(self, site: Site, *others: Any) -> int:
        return -1

    def _movement(self, site: Site, *others: Any) -> Movement:
        source = next(iter(site.types.values()))
        return along(source, site.result, {self.axis(site, *others) % source.rank: None})

    def sparsity(self, site: Site, x: Sparsity, *others: Any) -> Sparsity:
        return self._movement(site, *others).zeros(x)

    def liveness(self, site: Site, x: Sparsity, *others: Any) -> list[Sparsity]:
        return [
            self._movement(site, *others).needed(site.known.live),
            *(Sparsity(o.shape) for o in site.known.operands[1:]),
        ]
