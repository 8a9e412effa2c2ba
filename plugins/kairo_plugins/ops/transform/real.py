"""The transforms of real values, whose spectrum is kept up to its middle."""

from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.transform import rules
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
    Builder,
    Complex,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Scalar,
    Site,
    Type,
    Unit,
    Value,
    apply,
    clock_of,
    select,
    shape_of,
    size,
)


def _has_own_kernel(x: Node, axis: int) -> bool:
    """Other cases go through the complex transform."""
    return axis == -1 and not clock_of(x.space[-1:])


class Rfft(OneAxis):
    """`numpy.fft.rfft` along one axis: the first `n // 2 + 1` bins of a real `x`."""

    name = "rfft"
    qualified_name = "kairo.transform.rfft"
    signature = (Operand("x", ARRAYS, real=True), AXIS, NORM)

    def infer(self, site: Site, x: Value, axis: int, norm: str) -> Type:
        spectrum = rules.spectrum_of(False, [from_the_last(x.type, axis)], norm=norm)
        length = shape_of(x.type)[axis]
        result = rules.transformed("rfft", x.type, False, True, spectrum, axis)
        return with_length(result, axis, length // 2 + 1 if isinstance(length, int) else None)

    def reference(self, run: Run, site: Site, x: np.ndarray, axis: int, norm: Any) -> np.ndarray:
        x, axis = reference_lines(run, site, x, axis)
        return np.fft.rfft(x, axis=axis, norm=norm)

    def expand(self, builder: Builder, site: Site, x: Node, axis: int, norm: str) -> Complex:
        x, axis = x.cast(site.result.working_dtype), from_the_last(site.result, axis)
        length, factor = builder.length(x, axis), rules.scale(norm, builder.extent(x, axis), inverse=False)
        if _has_own_kernel(x, axis):
            return rules.scaled(builder.rfft(x, length), factor)
        z = transformed_along(
            builder, rules.as_complex(x, site.result), axis, inverse=False, pace=Pace.TIMELESS
        )
        bins = size.add(size.floor_divide(length, 2), 1)
        return rules.scaled(Complex(*(resized_to(builder, part, axis, bins) for part in z)), factor)


class Irfft(OneAxis):
    """`numpy.fft.irfft` along one axis: `n` real values, by default `2 (bins - 1)`. `norm` defaults to that
    of the forward transform."""

    name = "irfft"
    qualified_name = "kairo.transform.irfft"
    signature = (
        Operand("s", ARRAYS),
        Operand("n", (Scalar,), default=None, unit=Unit.SAMPLES, real=True),
        AXIS,
        NORM,
    )

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return self, rules.with_inherited(self, given)

    def infer(self, site: Site, s: Value, n: Value | None, axis: int, norm: str) -> Type:
        bins = shape_of(s.type)[from_the_last(s.type, axis)]
        length = 2 * (bins - 1) if isinstance(bins, int) else None
        length = rules.whole_number(n, "n", "irfft", 1, LONGEST_TRANSFORM) if n else length
        result = rules.transformed("irfft", s.type, True, True, None, axis)
        return with_length(result.of(replace(result.element, complex=False)), axis, length)

    def reference(
        self, run: Run, site: Site, s: np.ndarray, n: np.ndarray | None, axis: int, norm: Any
    ) -> np.ndarray:
        s, axis = reference_lines(run, site, s, axis)
        return np.fft.irfft(s, None if n is None else int(n.flat[0]), axis, norm)

    def expand(
        self, builder: Builder, site: Site, s: Node | Complex, n: Node | None, axis: int, norm: str
    ) -> Node:
        z, axis = rules.as_complex(s, site.result), from_the_last(site.result, axis)
        given = size.multiply(size.add(builder.length(z.real, axis), -1), 2)
        length = given if n is None else builder.size_of(n, "'n' of irfft")
        factor = rules.scale(norm, builder.number(length), inverse=True).cast(z.real.dtype)
        if _has_own_kernel(z.real, axis):
            bins = size.add(size.floor_divide(length, 2), 1)
            return builder.irfft(Complex(*(resized_to(builder, x, axis, bins) for x in z)), length) * factor
        z = Complex(*(builder.untimed(x) for x in z)) if axis == -site.result.rank else z
        space = list(z.real.space)
        space[axis] = length
        own, *later = (builder.index(tuple(space), k) for k in range(axis, 0))
        mirrored = builder.number(length) - own
        real, imag = (builder.take(part, [apply("min", own, mirrored), *later]) for part in z)
        return (
            transformed_along(
                builder, Complex(real, select(mirrored < own, -imag, imag)), axis, inverse=True
            ).real
            * factor
        )
