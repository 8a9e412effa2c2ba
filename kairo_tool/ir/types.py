"""The types of a scene's values, and what comes of combining them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fractions import Fraction
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.ir.dtype import F32, F64, I32, I64, DType
from kairo_tool.ir.grid import Cut, Grid
from kairo_tool.ir.space import Rate, as_rate

if TYPE_CHECKING:
    from kairo_tool.ir.scenes import Value


class Mismatch(KairoError):  # noqa: N818 - a type rule reads best as `raise Mismatch(...)`
    """A type rule's refusal. Whoever applied the rule adds the place.

    A `hint` that shows code in the language comes with an `mlir_hint`, for sources in MLIR.
    """

    def __init__(
        self, message: str, hint: str = "", argument: str | None = None, *, mlir_hint: str = ""
    ) -> None:
        super().__init__(message)
        self.hint, self.mlir_hint = hint, mlir_hint or hint
        self.argument = argument


@dataclass(frozen=True)
class Element:
    """What an array holds at each point: a real or complex number, or a vector of real ones."""

    dtype: DType
    complex: bool = False
    components: int | None = None

    def __str__(self) -> str:
        if self.components:
            return f"vec<{self.components}x{self.dtype}>"
        return f"complex<{self.dtype}>" if self.complex else str(self.dtype)

    @property
    def width(self) -> int:
        """How many real numbers it is."""
        return self.components or (2 if self.complex else 1)

    @property
    def numpy(self) -> np.dtype:
        return np.dtype(f"c{2 * self.dtype.size}") if self.complex else self.dtype.numpy


class Strength(IntEnum):
    """Where values meet, the strongest types decide the precision. A literal has a weak type."""

    LITERAL = 0
    PARAM = 1
    LOADED = 2
    """It has the precision of a file, which it keeps until it meets another float array."""
    INDEX = 3
    """It is typed as an array, but comes of positions alone, so it is computed in f64 until it meets one."""
    ARRAY = 4


class Batch(IntEnum):
    """What has become of the last batch axis."""

    WHOLE = 0
    KEPT = 1
    """It was reduced to a length of 1."""
    REMOVED = 2


@dataclass(frozen=True)
class Spectrum:
    """What a value remembers of the transform that it comes from, for the inverse's defaults."""

    is_real: bool = False
    """Whether it is a real signal's."""
    n_fft: int | None = None
    sample_rate: Rate | None = None
    signal: "Value | None" = field(default=None, compare=False)
    settings: frozenset[tuple[str, str | bool]] = frozenset()
    """Its `norm`, `window` and `center`. If several transforms went into it, those of each."""
    axes: tuple[int, ...] = (-1,)
    """Those that were transformed, counted from the last."""


@dataclass(frozen=True)
class Type:
    """What the types of values have in common. `Scalar`, `Stream`, `Field` and `Tensor` extend it."""

    kind: ClassVar[str]
    element: Element
    strength: Strength = field(default=Strength.ARRAY, kw_only=True)
    batch: Batch = field(default=Batch.WHOLE, kw_only=True)
    spectrum: Spectrum | None = field(default=None, kw_only=True)

    @property
    def rank(self) -> int:
        """Its axes, not counting the batch or a vector's components."""
        raise NotImplementedError

    @property
    def working_dtype(self) -> DType:
        """What it is computed in: literals and params keep all their digits until they meet an array."""
        if self.strength in (Strength.ARRAY, Strength.LOADED):
            return self.element.dtype
        return F64 if self.element.dtype.is_float else I64

    def of(self, element: Element) -> Self:
        return replace(self, element=element)


@dataclass(frozen=True)
class Scalar(Type):
    """One element for each instance."""

    kind = "scalar"

    @property
    def rank(self) -> int:
        return 0

    def __str__(self) -> str:
        return str(self.element)


@dataclass(frozen=True)
class Stream(Type):
    """Elements at a sample rate. Its length comes with each call, or block by block."""

    kind = "stream"
    sample_rate: Rate
    domain: str = "time"
    endless: bool = False
    """Whether it lasts as long as what it meets, as a generator does."""
    has_tail: bool = False
    """Whether it rings on after its source has ended, so that what it meets is extended with zeros."""

    @property
    def rank(self) -> int:
        return 1

    def __str__(self) -> str:
        return f"stream<{self.element}>"


@dataclass(frozen=True)
class Field(Type):
    """An array on a grid of one to three axes, whose sizes come with each call."""

    kind = "field"
    dimensions: int
    grid: Grid = field(default_factory=Grid)
    domain: str = "space"
    stated: frozenset[str] = frozenset()
    """The attributes of `grid` that the source spelled out."""
    disputed: frozenset[str] = frozenset()
    """Those on which the operands that made this field disagreed."""
    cuts: tuple[Cut, ...] = ()
    """For a slice of `grid`, one for each axis."""

    def cut(self, axis: int) -> Cut:
        return self.cuts[axis] if self.cuts else Cut()

    @property
    def rank(self) -> int:
        return self.dimensions

    def __str__(self) -> str:
        return f"field<{self.element}, {self.dimensions}>"


@dataclass(frozen=True)
class Tensor(Type):
    """An array whose axes have fixed sizes, or sizes that the call gives."""

    kind = "tensor"
    shape: tuple[int | str | None, ...]
    """A fixed size, the name of one given at run time, or None for any."""
    frame_rate: Fraction | None = None
    """If its first axis is time, so that it is a stream of tensors: how many there are a second."""
    is_stream: bool = field(default=False, kw_only=True)
    """Whether callers see it as a stream. Frames, and what is made of them, stay tensors to them."""
    endless: bool = field(default=False, kw_only=True)
    has_tail: bool = field(default=False, kw_only=True)
    """These two are as for a `Stream`."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape[self.is_stream :])
        return f"{'stream' if self.is_stream else 'tensor'}<{self.element}>[{sizes}]"


ARRAYS = (Stream, Field, Tensor)


def is_timed(type_: Type) -> bool:
    """Whether it is a stream, or its frames."""
    return isinstance(type_, Stream) or (isinstance(type_, Tensor) and type_.frame_rate is not None)


def shape_of(type_: Type) -> tuple[int | str | None, ...]:
    """As a tensor's, for any kind."""
    return type_.shape if isinstance(type_, Tensor) else (None,) * type_.rank


def check_axis(type_: Type, axis: int) -> None:
    if not -type_.rank <= axis < type_.rank:
        hint = "the batch and a vector's components do not count"
        if isinstance(type_, Stream):
            hint += "; for a stream of tensors, state a type such as stream<f32>[4], also in a 'let rec'"
        raise Mismatch(f"a {type_} has no axis {axis}", hint, "axis")


def stream_of(type_: Type) -> Stream | None:
    """If it is timed: the stream that each of its elements is."""
    if not isinstance(type_, Tensor) or type_.frame_rate is None:
        return type_ if isinstance(type_, Stream) else None
    stream = Stream(type_.element, as_rate(type_.frame_rate), "time", type_.endless, type_.has_tail)
    return replace(stream, strength=type_.strength, batch=type_.batch)


def as_tensor(type_: Type) -> Tensor:
    """The same values as a tensor, which keeps a stream's time."""
    if isinstance(type_, Tensor):
        return type_
    tensor = Tensor(type_.element, shape_of(type_), strength=type_.strength, batch=type_.batch)
    if not isinstance(type_, Stream) or type_.domain != "time":
        return tensor
    rate = Fraction(type_.sample_rate)
    return replace(tensor, frame_rate=rate, is_stream=True, endless=type_.endless, has_tail=type_.has_tail)


def reshaped(type_: Type, shape: Sequence[int | str | None], keeps_time: bool = False) -> Type:
    """Its elements on other axes. Say if the first axis is still its own, which may be time."""
    if not shape:
        return Scalar(type_.element, strength=type_.strength, batch=type_.batch)
    tensor = replace(as_tensor(type_), shape=tuple(shape), spectrum=None)
    return normalised(tensor if keeps_time else replace(tensor, frame_rate=None))


def normalised(type_: Type) -> Type:
    """A stream of single numbers is a `Stream`, and a tensor with no time says nothing of it."""
    if not isinstance(type_, Tensor):
        return type_
    if not (stream := stream_of(type_)):
        return replace(type_, is_stream=False, endless=False, has_tail=False)
    return stream if type_.is_stream and type_.rank == 1 else type_


def timed_like(result: Type, operands: Sequence[Type]) -> Type:
    """For a type rule that states only the rate of its result: the rest comes from the operands that have
    it."""
    if isinstance(result, Tensor) and not (result.is_stream or result.endless or result.has_tail):
        sources = [t for t in operands if isinstance(t, Tensor) and t.frame_rate == result.frame_rate]
        result = _with_time_of(result, sources) if result.frame_rate and sources else result
    return normalised(result)


def _with_time_of(tensor: Tensor, sources: Sequence[Tensor]) -> Tensor:
    return replace(
        tensor,
        frame_rate=sources[0].frame_rate,
        is_stream=all(source.is_stream for source in sources),
        endless=all(source.endless for source in sources),
        has_tail=any(source.has_tail for source in sources),
    )


def common_type(types: Sequence[Type], floating: bool = False) -> Type:
    """The type of an element-wise op's result; `floating` if it is never an integer."""
    carrier = types[0]
    for other in types[1:]:
        carrier = _common_carrier(carrier, other)
    strength = max(type_.strength for type_ in types)
    element, spectrum = _common_element(types, floating), _common_spectrum(types)
    return replace(carrier, element=element, strength=strength, batch=common_batch(types), spectrum=spectrum)


def to_be_extended(types: Sequence[Type]) -> list[int]:
    """The positions of the streams among these that zeros bring to one length."""
    streams = {k: s for k, s in enumerate(map(stream_of, types)) if s and not s.endless}
    rates = {stream.sample_rate for stream in streams.values() if stream.has_tail}
    return [k for k, stream in streams.items() if stream.sample_rate in rates]


def common_batch(types: Sequence[Type]) -> Batch:
    """An axis that was kept is stretched again by an array that has it whole."""
    batch = max(type_.batch for type_ in types)
    stretched = any(t.batch is Batch.WHOLE and t.strength >= Strength.INDEX for t in types)
    return Batch.WHOLE if batch is Batch.KEPT and stretched else batch


def _common_spectrum(types: Sequence[Type]) -> Spectrum | None:
    spectra = [type_.spectrum for type_ in types if type_.spectrum]
    if not spectra:
        return None
    is_real = all(t.spectrum.is_real if t.spectrum else not t.element.complex for t in types)
    # A real operand is a gain, and does not say how the complex ones are to be inverted.
    deciding = [t.spectrum for t in types if t.spectrum and t.element.complex] or spectra
    return replace(spectra[0], is_real=is_real, settings=frozenset().union(*(s.settings for s in deciding)))


def _common_element(types: Sequence[Type], floating: bool) -> Element:
    widths = {type_.element.components for type_ in types} - {None}
    is_complex = any(type_.element.complex for type_ in types)
    if len(widths) > 1:
        raise Mismatch(f"vectors of {' and '.join(sorted(map(str, widths)))} components cannot be combined")
    if widths and is_complex:
        raise Mismatch("a vector cannot be combined with a complex value")

    strongest = max(type_.strength for type_ in types)
    floats = [
        (min(t.strength, Strength.INDEX), t.element.dtype.bits, t.element.dtype)
        for t in types
        if t.element.dtype.is_float
    ]
    if floats and max(floats)[0] >= min(strongest, Strength.PARAM):
        dtype = max(floats)[2]
    elif floats or floating:
        dtype = F64 if strongest is Strength.LITERAL else F32
    else:
        dtype = I32
    if (is_complex or widths) and dtype not in (F32, F64):
        dtype = F32
    return Element(dtype, is_complex, next(iter(widths), None))


def _common_carrier(a: Type, b: Type) -> Type:
    """The kind, shape and attributes of the result, whatever its element."""
    if isinstance(a, Stream | Field) and isinstance(b, type(a)) and a.domain != b.domain:
        raise Mismatch(
            f"a {a.kind} in the {a.domain} domain cannot be combined with one in the {b.domain} domain"
        )
    match a, b:
        case _, Scalar():
            return a
        case Scalar(), _:
            return b
        case Stream(), Stream():
            if a.sample_rate != b.sample_rate:
                raise Mismatch(f"streams of {a.sample_rate} Hz and {b.sample_rate} Hz meet", "resample one")
            return replace(a, endless=a.endless and b.endless, has_tail=a.has_tail or b.has_tail)
        case Field(), Field() if a.rank == b.rank:
            return _common_grid(a, b)
        case Tensor(), Tensor():
            return _common_tensor(a, b)
        case (Stream() as stream, Tensor() as tensor) | (Tensor() as tensor, Stream() as stream):
            if tensor.shape == (1,) or (tensor.rank == 1 and stream.spectrum):
                return stream
            if tensor.frame_rate and stream.domain == "time":
                return normalised(replace(_common_tensor(as_tensor(stream), tensor), is_stream=True))
            hint = "x[:, none] makes a stream of tensors of it, and as_tensor(x) a plain tensor"
            raise Mismatch(f"a {a} cannot be combined with a {b}", hint, mlir_hint="")
        case Field(), Tensor() if b.rank <= a.rank:
            return a
        case Tensor(), Field() if a.rank <= b.rank:
            return b
    raise Mismatch(f"a {a} cannot be combined with a {b}")


def _common_grid(a: Field, b: Field) -> Field:
    """Each attribute comes from the first that states it. The cuts go with the spacing."""

    def claim(field: Field) -> tuple[bool, bool, bool]:
        is_strided = any(cut.step != 1 for cut in field.cuts)
        states = "spacing" in field.stated
        return states, is_strided and not states, not states and bool(field.cuts or "origin" in field.stated)

    shared = a.stated & b.stated - {"spacing"}
    differing = {name for name in shared if getattr(a.grid, name) != getattr(b.grid, name)}
    if claim(a) == claim(b) and not _have_one_spacing(a, b):
        differing.add("spacing")
    return replace(
        a,
        grid=replace(a.grid, **{name: getattr(b.grid, name) for name in b.stated - a.stated}),
        stated=a.stated | b.stated,
        disputed=a.disputed | b.disputed | differing,
        cuts=max(a, b, key=claim).cuts,
    )


def _have_one_spacing(a: Field, b: Field) -> bool:
    def agrees(axis: int) -> bool:
        (g, m), (h, n) = ((u.grid.spacing_along(axis), u.cut(axis).step) for u in (a, b))
        return (g, m) == (h, n) if isinstance(g, str) or isinstance(h, str) else math.isclose(g * m, h * n)

    return all(map(agrees, range(a.rank)))


def _common_tensor(a: Tensor, b: Tensor) -> Tensor:
    if a.frame_rate and b.frame_rate and a.rank != b.rank:
        hint = "give the one with fewer axes more, as in x[:, none]"
        raise Mismatch(f"streams that meet must have one rank, unlike a {a} and a {b}", hint)
    if a.frame_rate and b.frame_rate and a.frame_rate != b.frame_rate:
        rates = (f"{float(rate):.10g} Hz" for rate in (a.frame_rate, b.frame_rate))
        raise Mismatch(f"streams of {' and '.join(rates)} meet", "resample one")
    result = Tensor(a.element, _broadcast(a, b))
    spanning = [t for t in (a, b) if t.rank == result.rank and (t.frame_rate or t.shape[:1] != (1,))]
    if not (timed := [tensor for tensor in spanning if tensor.frame_rate]):
        return result
    result = _with_time_of(result, timed)
    return result if timed == spanning else replace(result, endless=False)


def _broadcast(a: Tensor, b: Tensor) -> tuple[int | str | None, ...]:
    rank = max(a.rank, b.rank)
    shape = []
    for m, n in zip((1,) * (rank - a.rank) + a.shape, (1,) * (rank - b.rank) + b.shape, strict=True):
        if isinstance(m, int) and isinstance(n, int) and m != n and 1 not in (m, n):
            raise Mismatch(f"the shapes of {a} and {b} do not broadcast")
        shape.append(n if m == 1 or (isinstance(n, int) and n != 1) else m)
    return tuple(shape)
