"""The discrete Fourier transform of a whole signal, a field or a tensor."""

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.transform import rules, symmetry, windows
from kairo_plugins.ops.transform.axes import (
    AXIS,
    OneAxis,
    from_the_last,
    reference_lines,
    resized_to,
    transformed_along,
    with_length,
)
from kairo_plugins.ops.transform.rules import NORM
from kairo_tool.api import (
    ARRAYS,
    LONGEST_TRANSFORM,
    Attribute,
    Builder,
    Complex,
    Field,
    Mismatch,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Scalar,
    Site,
    Sparsity,
    Spread,
    Tensor,
    Type,
    Unit,
    Value,
    construct,
)

_REAL = Attribute("real", bool, default=None)


class Fft(OneAxis):
    """`numpy.fft.fft` of `x` along one axis, once that has been cut or padded with zeros to `nfft`, and
    windowed."""

    name = "fft"
    qualified_name = "kairo.transform.fft"
    signature = (
        Operand("x", ARRAYS),
        Operand("nfft", (Scalar,), default=None, unit=Unit.SAMPLES, real=True),
        windows.attribute("rectangular"),
        NORM,
        AXIS,
    )
    custom_form = ("x", "window", "norm", "nfft")

    def infer(self, site: Site, x: Value, nfft: Value | None, window: str, norm: str, axis: int) -> Type:
        spectrum = rules.spectrum_of(not x.type.element.complex, [from_the_last(x.type, axis)], norm=norm)
        result = rules.transformed("fft", x.type, False, True, spectrum, axis)
        return (
            with_length(result, axis, rules.whole_number(nfft, "nfft", "fft", 1, LONGEST_TRANSFORM))
            if nfft
            else result
        )

    def lookahead(self, site: Site, x: Value, nfft: Value | None, *unused: Any) -> float:
        return rules.duration(nfft, site.result)

    def reference(
        self, run: Run, site: Site, x: np.ndarray, nfft: np.ndarray | None, window: str, norm: Any, axis: int
    ) -> np.ndarray:
        x, axis = reference_lines(run, site, x, axis)
        x = np.moveaxis(x, axis, -1)
        length = x.shape[-1] if nfft is None else int(nfft.flat[0])
        z = np.fft.fft(x[..., :length] * windows.values(window, length)[: x.shape[-1]], length, norm=norm)
        return np.moveaxis(symmetry.reference_exact(z, [-1]) if site.needs_symmetry else z, -1, axis)

    def expand(
        self,
        builder: Builder,
        site: Site,
        x: Node | Complex,
        nfft: Node | None,
        window: str,
        norm: str,
        axis: int,
    ) -> Complex:
        parts = [part.cast(site.result.working_dtype) for part in (x if isinstance(x, Complex) else (x,))]
        axis = from_the_last(site.result, axis)
        parts = list(map(builder.ended, parts)) if axis == -site.result.rank else parts
        if nfft is not None:
            length = builder.size_of(nfft, "'nfft' of fft")
            parts = [resized_to(builder, part, axis, length) for part in parts]
        if window != "rectangular":
            parts = [part * windows.along(builder, window, part, axis) for part in parts]
        z = rules.as_complex(Complex(*parts) if isinstance(x, Complex) else parts[0], site.result)
        factor, z = (
            rules.scale(norm, builder.extent(z.real, axis), False),
            transformed_along(builder, z, axis, False, Pace.TIMELESS),
        )
        return rules.scaled(symmetry.made_exact(builder, z, [axis]) if site.needs_symmetry else z, factor)


class _Inverse(Op):
    spread = Spread.NONE

    def axes(self, type_: Type, axis: Any) -> list[int]:
        return list(range(-type_.rank, 0))

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        s, given = given.get("s"), rules.with_inherited(self, given)
        if given.get("real") is None and isinstance(s, Value) and s.type.spectrum:
            axes = self.axes(s.type, construct.whole_number(given.get("axis", -1)) or 0)
            given |= {"real": (rules.comes_from_real(s.type, axes) and symmetry.is_proven(s)) or None}
        return self, given

    def infer(self, site: Site, s: Value, norm: str, real: bool | None, axis: int | None = None) -> Type:
        if real is None and (real := rules.comes_from_real(s.type, self.axes(s.type, axis))):
            symmetry.demand_exact(s)
        result = rules.transformed(self.label, s.type, True, True, None, axis)
        result = replace(result, frame_rate=None) if axis is None and isinstance(result, Tensor) else result
        return result.of(replace(result.element, complex=not real))

    def reference_part(self, site: Site, z: np.ndarray, real: bool | None) -> np.ndarray:
        if site.result.element.complex:
            return z
        return z.real if real else symmetry.reference_real(self.label, z, site.result)

    def chosen_part(self, builder: Builder, site: Site, z: Complex, real: bool | None) -> Node | Complex:
        if site.result.element.complex:
            return z
        return z.real if real else symmetry.checked_real(builder, self.label, z)


class Ifft(_Inverse, OneAxis):
    """`numpy.fft.ifft` along one axis, or its real part if `real`. By default that is whether `s` is a real
    signal's spectrum, which it stays until it meets a complex value that is not one. Where the default would
    drop more than 1% of the result's norm, that is an error. `norm` defaults to that of the forward
    transform."""

    name = "ifft"
    qualified_name = "kairo.transform.ifft"
    signature = (Operand("s", ARRAYS), NORM, _REAL, AXIS)

    def axes(self, type_: Type, axis: Any) -> list[int]:
        return [from_the_last(type_, axis)]

    def liveness(self, site: Site, x: Sparsity, *others: Any) -> list[Sparsity]:
        """The check of the imaginary part reads every row."""
        is_checked = others[1] is None and not site.result.element.complex
        return [Sparsity(x.shape)] if is_checked else super().liveness(site, x, *others)

    def reference(
        self, run: Run, site: Site, s: np.ndarray, norm: Any, real: bool | None, axis: int
    ) -> np.ndarray:
        s, axis = reference_lines(run, site, s, axis)
        return self.reference_part(site, np.fft.ifft(s, axis=axis, norm=norm), real)

    def expand(
        self, builder: Builder, site: Site, s: Node | Complex, norm: str, real: bool | None, axis: int
    ) -> Node | Complex:
        z = transformed_along(
            builder, rules.as_complex(s, site.result), from_the_last(site.result, axis), inverse=True
        )
        z = rules.scaled(z, rules.scale(norm, builder.extent(z.real, axis), inverse=True))
        return self.chosen_part(builder, site, z, real)


def _along_all(builder: Builder, z: Complex, norm: str, inverse: bool) -> Complex:
    """The inverse takes the axes in the opposite order, so that the two meet in one pass."""
    axes = range(-len(z.real.space), 0)
    for axis in axes if inverse else reversed(axes):
        z = transformed_along(builder, z, axis, inverse)
    count = functools.reduce(operator.mul, (builder.extent(z.real, axis) for axis in axes))
    return rules.scaled(z, rules.scale(norm, count, inverse))


class Fftn(Op):
    """`numpy.fft.fftn`, along all axes of a field or a tensor."""

    name = "fftn"
    qualified_name = "kairo.transform.fftn"
    signature = (Operand("x", (Field, Tensor)), NORM)
    spread = Spread.NONE

    def infer(self, site: Site, x: Value, norm: str) -> Type:
        spectrum = rules.spectrum_of(not x.type.element.complex, range(-x.type.rank, 0), norm=norm)
        result = rules.transformed(self.label, x.type, False, True, spectrum)
        return replace(result, frame_rate=None) if isinstance(result, Tensor) else result

    def reference(self, run: Run, site: Site, x: np.ndarray, norm: Any) -> np.ndarray:
        axes = range(1 - x.ndim, 0)
        z = np.fft.fftn(x, axes=axes, norm=norm)
        return symmetry.reference_exact(z, axes) if site.needs_symmetry else z

    def expand(self, builder: Builder, site: Site, x: Node | Complex, norm: str) -> Complex:
        z = _along_all(builder, rules.as_complex(x, site.result), norm, inverse=False)
        return symmetry.made_exact(builder, z, range(-site.result.rank, 0)) if site.needs_symmetry else z


class Ifftn(_Inverse):
    """`numpy.fft.ifftn`, or its real part, as for `ifft`."""

    name = "ifftn"
    qualified_name = "kairo.transform.ifftn"
    signature = (Operand("s", (Field, Tensor)), NORM, _REAL)

    def reference(self, run: Run, site: Site, s: np.ndarray, norm: Any, real: bool | None) -> np.ndarray:
        return self.reference_part(site, np.fft.ifftn(s, axes=range(1, s.ndim), norm=norm), real)

    def expand(
        self, builder: Builder, site: Site, s: Node | Complex, norm: str, real: bool | None
    ) -> Node | Complex:
        z = _along_all(builder, rules.as_complex(s, site.result), norm, inverse=True)
        return self.chosen_part(builder, site, z, real)


def _check_flat(op: str, field: Value) -> None:
    if field.type.rank != 2:
        raise Mismatch(f"{op} needs a field of 2 dimensions, not a {field.type}", f"{op[:-2]}n takes any")


class Fft2d(Fftn):
    """`fftn` of a field of two dimensions."""

    name = "fft2d"
    qualified_name = "kairo.transform.fft2d"
    signature = (Operand("u", (Field,)), NORM)

    def infer(self, site: Site, x: Value, norm: str) -> Type:
        _check_flat("fft2d", x)
        return super().infer(site, x, norm)


class Ifft2d(Ifftn):
    """`ifftn` of a field of two dimensions."""

    name = "ifft2d"
    qualified_name = "kairo.transform.ifft2d"
    signature = (Operand("s", (Field,)), NORM, _REAL)

    def infer(self, site: Site, s: Value, norm: str, real: bool | None, axis: int | None = None) -> Type:
        _check_flat("ifft2d", s)
        return super().infer(site, s, norm, real)
