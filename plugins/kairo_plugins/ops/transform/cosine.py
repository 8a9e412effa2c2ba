"""The cosine transform of type 2, by Makhoul's way: a Fourier transform of the same length, of the even
samples followed by the odd ones backwards."""

from typing import Any

import numpy as np

from kairo_plugins.ops.transform import rules
from kairo_plugins.ops.transform.rules import NORM
from kairo_tool.api import (
    F64,
    I32,
    Builder,
    Complex,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Site,
    Stream,
    Tensor,
    Type,
    Value,
    apply,
    select,
    zero_like,
)


class _Line:
    """The last axis of a transform's operand."""

    def __init__(self, builder: Builder, x: Node, site: Site) -> None:
        self.builder = builder
        self.x = x.cast(site.result.working_dtype)
        self.x = builder.whole(self.x) if len(x.space) == 1 else self.x
        self.length = builder.extent(self.x, -1).cast(I32)

    def index(self, like: Node) -> Node:
        return self.builder.index(like.space, -1).cast(I32)

    def turn(self, like: Node) -> tuple[Node, Node]:
        """The cosine and the sine of `pi k / 2n`."""
        # On that axis alone, they are computed once for all rows.
        index = self.builder.index(like.space[-1:], 0).cast(I32)
        angle = index.cast(like.dtype) * (np.pi / 2 / self.length.cast(F64)).cast(like.dtype)
        return apply("cos", angle), apply("sin", angle)

    def scale(self, like: Node, norm: str, inverse: bool) -> Node:
        factor = rules.scale(norm, 2 * self.length, inverse) * (1 if inverse else 2)
        first = factor * (2 ** (0.5 if inverse else -0.5) if norm == "ortho" else 1)
        return select(self.index(like).equal(0), first.cast(like.dtype), factor.cast(like.dtype))


def _scipy(function: str, run: Run, site: Site, x: np.ndarray, norm: str) -> np.ndarray:
    import scipy.fft  # slow to import, and only references need it

    (type_,) = site.types.values()
    return np.asarray(getattr(scipy.fft, function)(run.ended(x, type_), axis=type_.rank, norm=norm))


class Dct(rules.RowByRow):
    """`scipy.fft.dct` of type 2. A tensor is transformed along its last axis."""

    name = "dct"
    qualified_name = "kairo.transform.dct"
    signature = (Operand("x", (Stream, Tensor)), NORM)

    def infer(self, site: Site, x: Value, norm: str) -> Type:
        return rules.transformed(
            "dct", x.type, False, x.type.element.complex, rules.spectrum_of(False, norm=norm)
        )

    def reference(self, run: Run, site: Site, x: np.ndarray, norm: str) -> np.ndarray:
        return _scipy("dct", run, site, x, norm)

    def expand(self, builder: Builder, site: Site, x: Node, norm: str) -> Node:
        line = _Line(builder, x, site)
        twice = 2 * line.index(line.x)
        order = select(twice < line.length, twice, 2 * line.length - 1 - twice)
        reordered = builder.take(builder.ended(x), [order], "inside").cast(line.x.dtype)
        z = builder.fft(Complex(reordered, zero_like(reordered)), pace=Pace.TIMELESS)
        cosine, sine = line.turn(z.real)
        return (z.real * cosine + z.imag * sine) * line.scale(z.real, norm, inverse=False)


class Idct(rules.RowByRow):
    """`scipy.fft.idct` of type 2, the inverse of `dct`."""

    name = "idct"
    qualified_name = "kairo.transform.idct"
    signature = (Operand("s", (Stream, Tensor)), NORM)

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        return self, rules.with_inherited(self, given)

    def infer(self, site: Site, s: Value, norm: str) -> Type:
        return rules.transformed("idct", s.type, True, s.type.element.complex, None)

    def reference(self, run: Run, site: Site, s: np.ndarray, norm: str) -> np.ndarray:
        return _scipy("idct", run, site, s, norm)

    def expand(self, builder: Builder, site: Site, s: Node, norm: str) -> Node:
        line = _Line(builder, s, site)
        own, scale = line.x, line.scale(line.x, norm, inverse=True)
        opposite = builder.take(builder.ended(s), [line.length - line.index(own)]).cast(own.dtype)
        cosine, sine = line.turn(own)
        z = Complex((own * cosine + opposite * sine) * scale, (own * sine - opposite * cosine) * scale)
        reordered = builder.fft(z, inverse=True).real
        index = line.index(reordered)
        order = select((index & 1).equal(0), index >> 1, line.length - 1 - (index >> 1))
        return builder.take(reordered, [order], "inside")
