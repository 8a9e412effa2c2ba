"""The discrete Fourier transform of a whole signal or a field."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.transform import rules, symmetry, windows
from kairo_plugins.ops.transform.rules import NORM
from kairo_tool.api import (
    LONGEST_TRANSFORM,
    Attribute,
    Builder,
    Clock,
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
    Size,
    Sparsity,
    Spread,
    Stream,
    Tensor,
    Type,
    Unit,
    Value,
    clock_of,
)

_REAL = Attribute("real", bool, default=None)


class Fft(rules.RowByRow):
    """`numpy.fft.fft` of `x`, once that has been cut or padded with zeros to `nfft`, and windowed.
    A tensor is transformed along its last axis."""

    name = "fft"
    qualified_name = "kairo.transform.fft"
    signature = (
        Operand("x", (Stream, Tensor)),
        Operand("nfft", (Scalar,), default=None, unit=Unit.SAMPLES, real=True),
        windows.attribute("rectangular"),
        NORM,
    )
    custom_form = ("x", "window", "norm", "nfft")
    spread = Spread.NONE

    def infer(self, site: Site, x: Value, nfft: Value | None, window: str, norm: str) -> Type:
        result = rules.transformed(
            "fft", x.type, False, True, rules.spectrum_of(not x.type.element.complex, norm=norm)
        )
        length = rules.whole_number(nfft, "nfft", "fft", 1, LONGEST_TRANSFORM) if nfft else None
        return (
            replace(result, shape=(*result.shape[:-1], length))
            if nfft and isinstance(result, Tensor)
            else result
        )

    def lookahead(self, site: Site, x: Value, nfft: Value | None, *unused: Any) -> float:
        return rules.duration(nfft, site.result)

    def reference(
        self, run: Run, site: Site, x: np.ndarray, nfft: np.ndarray | None, window: str, norm: Any
    ) -> np.ndarray:
        x = run.ended(x, site.types["x"])
        length = x.shape[-1] if nfft is None else int(nfft.flat[0])
        z = np.fft.fft(x[..., :length] * windows.values(window, length)[: x.shape[-1]], length, norm=norm)
        return symmetry.reference_exact(z, 1) if site.needs_symmetry else z

    def expand(
        self, builder: Builder, site: Site, x: Node | Complex, nfft: Node | None, window: str, norm: str
    ) -> Complex:
        parts = [
            builder.ended(part.cast(site.result.working_dtype))
            for part in (x if isinstance(x, Complex) else (x,))
        ]
        if nfft is not None:
            length = builder.size_of(nfft, "'nfft' of fft")
            parts = [_resized(builder, part, length) for part in parts]
        if window != "rectangular":
            parts = [part * windows.along(builder, window, part) for part in parts]
        z = rules.as_complex(Complex(*parts) if isinstance(x, Complex) else parts[0], site.result)
        factor, z = rules.scale(norm, builder.extent(z.real, -1), False), builder.fft(z, pace=Pace.TIMELESS)
        return rules.scaled(symmetry.made_exact(builder, z, 1) if site.needs_symmetry else z, factor)


def _resized(builder: Builder, x: Node, length: Size) -> Node:
    """Cut, or padded with zeros, along its last axis."""
    if builder.length(x, -1) == length:
        return x
    clock = clock_of(x.space[-1:])
    space = (*x.space[:-1], Clock(clock.rate, length, Pace.WHOLE) if clock else length)
    return builder.take(x, [builder.index(space, -1)])


class _Inverse(Op):
    spread = Spread.NONE

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        s, given = given.get("s"), rules.with_inherited(self, given)
        if given.get("real") is None and isinstance(s, Value) and rules.comes_from_real(s.type):
            given |= {"real": symmetry.is_proven(s) or None}
        return self, given

    def infer(self, site: Site, s: Value, norm: str, real: bool | None) -> Type:
        if real is None and (real := rules.comes_from_real(s.type)):
            symmetry.demand_exact(s)
        result = rules.transformed(self.label, s.type, True, True, None)
        return result.of(replace(result.element, complex=not real))

    def reference_part(self, site: Site, z: np.ndarray, real: bool | None) -> np.ndarray:
        if site.result.element.complex:
            return z
        return z.real if real else symmetry.reference_real(self.label, z, site.result)

    def chosen_part(self, builder: Builder, site: Site, z: Complex, real: bool | None) -> Node | Complex:
        if site.result.element.complex:
            return z
        return z.real if real else symmetry.checked_real(builder, self.label, z)


class Ifft(_Inverse, rules.RowByRow):
    """`numpy.fft.ifft`, or its real part if `real`. By default that is whether `s` is a real signal's
    spectrum, which it stays until it meets a complex value that is not one. Where the default would drop
    more than 1% of the result's norm, that is an error. `norm` defaults to that of the forward transform."""

    name = "ifft"
    qualified_name = "kairo.transform.ifft"
    signature = (Operand("s", (Stream, Tensor)), NORM, _REAL)

    def liveness(self, site: Site, x: Sparsity, *others: Any) -> list[Sparsity]:
        """The check of the imaginary part reads every row."""
        is_checked = others[-1] is None and not site.result.element.complex
        return [Sparsity(x.shape)] if is_checked else super().liveness(site, x, *others)

    def reference(self, run: Run, site: Site, s: np.ndarray, norm: Any, real: bool | None) -> np.ndarray:
        return self.reference_part(site, np.fft.ifft(run.ended(s, site.types["s"]), norm=norm), real)

    def expand(
        self, builder: Builder, site: Site, s: Node | Complex, norm: str, real: bool | None
    ) -> Node | Complex:
        z = builder.fft(rules.as_complex(s, site.result), inverse=True)
        z = rules.scaled(z, rules.scale(norm, builder.extent(z.real, -1), inverse=True))
        return self.chosen_part(builder, site, z, real)


def _plane(builder: Builder, z: Complex, norm: str, inverse: bool) -> Complex:
    """The inverse takes the axes in the opposite order, so that the two meet in one pass."""
    for axis in (-2, -1) if inverse else (-1, -2):
        z = builder.fft(z, axis, inverse)
    return rules.scaled(z, rules.scale(norm, builder.extent(z.real, 0) * builder.extent(z.real, 1), inverse))


def _check_flat(op: str, field: Value) -> None:
    if field.type.rank != 2:
        raise Mismatch(f"{op} needs a field of 2 dimensions, not a {field.type}")


class Fft2d(Op):
    """`numpy.fft.fft2` of a field of two dimensions."""

    name = "fft2d"
    qualified_name = "kairo.transform.fft2d"
    signature = (Operand("u", (Field,)), NORM)
    spread = Spread.NONE

    def infer(self, site: Site, u: Value, norm: str) -> Type:
        _check_flat("fft2d", u)
        return rules.transformed(
            "fft2d", u.type, False, True, rules.spectrum_of(not u.type.element.complex, norm=norm)
        )

    def reference(self, run: Run, site: Site, u: np.ndarray, norm: Any) -> np.ndarray:
        z = np.fft.fft2(u, norm=norm)
        return symmetry.reference_exact(z, 2) if site.needs_symmetry else z

    def expand(self, builder: Builder, site: Site, u: Node | Complex, norm: str) -> Complex:
        z = _plane(builder, rules.as_complex(u, site.result), norm, inverse=False)
        return symmetry.made_exact(builder, z, 2) if site.needs_symmetry else z


class Ifft2d(_Inverse):
    """`numpy.fft.ifft2`, or its real part, as for `ifft`."""

    name = "ifft2d"
    qualified_name = "kairo.transform.ifft2d"
    signature = (Operand("s", (Field,)), NORM, _REAL)

    def infer(self, site: Site, s: Value, norm: str, real: bool | None) -> Type:
        _check_flat("ifft2d", s)
        return super().infer(site, s, norm, real)

    def reference(self, run: Run, site: Site, s: np.ndarray, norm: Any, real: bool | None) -> np.ndarray:
        return self.reference_part(site, np.fft.ifft2(s, norm=norm), real)

    def expand(
        self, builder: Builder, site: Site, s: Node | Complex, norm: str, real: bool | None
    ) -> Node | Complex:
        z = _plane(builder, rules.as_complex(s, site.result), norm, inverse=True)
        return self.chosen_part(builder, site, z, real)
