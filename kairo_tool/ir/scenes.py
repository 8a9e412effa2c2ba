"""A scene as a graph of typed values: what the frontend makes, and what dialect IR spells."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kairo_tool.diagnostics import Span
from kairo_tool.graph import walk
from kairo_tool.ir.masks import EVERY
from kairo_tool.ir.op import Op, Operand, Site
from kairo_tool.ir.ranges import Range
from kairo_tool.ir.sparsity import Known, Sparsity
from kairo_tool.ir.types import Stream, Tensor, Type, is_timed
from kairo_tool.units import Unit

Place = Span | int | None

PROMISE = "kairo.tensor.promise"
"""The op that every format's promises of sparsity become."""
LIST = "kairo.list"
"""The op that makes a tensor of scalars which are not all constants."""
SIZE = "kairo.size"
"""The op that gives the length of an axis."""
GRAD, STOP_GRADIENT, PAIRING = "kairo.grad", "kairo.stop_gradient", "kairo.pairing"
"""The ops of gradients. The last makes a scalar of a scene's outputs and their cotangents."""
OPAQUE = "kairo.opaque"
"""The op that stands for one of another dialect that Kairo cannot read."""


@dataclass(eq=False, repr=False)
class Value:
    """A value of a scene, as `Op.infer` gets it: its type, and its constant if that is known."""

    type: Type
    place: Place = field(default=None, kw_only=True)
    constant: np.ndarray | None = field(default=None, kw_only=True)
    """Its value in full precision, without a batch axis, if that is known at build time."""
    scope: Region | None = field(default=None, kw_only=True)
    """The innermost region on whose placeholders it depends."""
    sparsity: Sparsity | None = field(default=None, kw_only=True)
    live: Sparsity | None = field(default=None, kw_only=True)
    """What `spa` found: where it may not be zero, and which of it the outputs need."""

    @property
    def regions(self) -> list[Region]:
        """Its scope and those around that, from the outside in."""
        return list(walk(filter(None, [self.scope]), lambda region: filter(None, [region.parent])))

    @property
    def known_zeros(self) -> Sparsity:
        return replace(self.sparsity or Sparsity.of(self.type), constant=self.constant)

    @property
    def operands(self) -> tuple[Value, ...]:
        return ()


class Constant(Value):
    """A literal, a loaded array, or what folding made of them."""


@dataclass(eq=False, repr=False)
class Input(Value):
    name: str


@dataclass(eq=False, repr=False)
class Param(Value):
    name: str
    default: float | None
    unit: Unit | None = None
    is_level: bool = False
    """Whether the scene uses it as a level in decibels, for which a factor such as `-6dB` is wrong."""
    range: Range | None = None


@dataclass(eq=False, repr=False)
class Call(Value):
    op: Op
    arguments: tuple[Any, ...]
    """In the signature's order: a value, a tuple of values, or an attribute's Python value."""
    site: Site
    rate_name: str | None = None
    """The rate that a generator was told to run at."""

    @property
    def operands(self) -> tuple[Value, ...]:
        groups = (argument if isinstance(argument, tuple) else (argument,) for argument in self.arguments)
        return tuple(value for group in groups for value in group if isinstance(value, Value))

    @property
    def is_lifted(self) -> bool:
        """Whether an op on streams acts on each element of a stream of tensors."""
        return isinstance(self.type, Tensor) and isinstance(self.site.result, Stream)

    def uses(self) -> Iterator[tuple[Operand, Value, Type]]:
        """Each operand, with its place in the signature and the type that the op sees it as."""
        for parameter, argument in zip(self.op.signature, self.arguments, strict=True):
            if isinstance(parameter, Operand) and argument is not None:
                seen = self.site.types[parameter.name]
                pairs = zip(argument, seen, strict=True) if parameter.variadic else [(argument, seen)]
                yield from ((parameter, value, type_) for value, type_ in pairs)

    @property
    def meeting(self) -> tuple[Value, ...]:
        """The operands whose streams are brought to one length."""
        return tuple(value for parameter, value, _ in self.uses() if parameter.meets and self.op.meets)

    @property
    def known(self) -> Known:
        found = [
            self.known_zeros,
            self.live or Sparsity.of(self.type),
            *(v.known_zeros for v in self.operands),
        ]
        if not (self.op.pointwise or self.op.takes_planes):
            found = [replace(sparsity, planes=EVERY) for sparsity in found]
        return Known(tuple(found[2:]), *found[:2])

    def ranged(self) -> Iterator[tuple[int, Range, str]]:
        """The position of each argument that has a range, the range, and what messages call it."""
        ranges = self.op.ranges(self.site, *self.arguments)
        for position, parameter in enumerate(self.op.signature):
            if parameter.name in ranges and self.arguments[position] is not None:
                yield position, ranges[parameter.name], f"'{parameter.name}' of {self.op.label}"

    def arguments_as(self, convert: Callable[[Value], Any]) -> list[Any]:
        """With something else in place of each operand."""

        def converted(argument: Any) -> Any:
            if isinstance(argument, tuple):
                return tuple(map(converted, argument))
            return convert(argument) if isinstance(argument, Value) else argument

        return [converted(argument) for argument in self.arguments]


class Placeholder(Value):
    """Stands, inside its region, for what the region carries round."""


@dataclass(eq=False, repr=False)
class Region:
    """Values that are defined in terms of themselves: `following` takes the place of `carried`."""

    parent: Region | None
    place: Place = None
    carried: tuple[Placeholder, ...] = ()
    following: tuple[Value, ...] = ()

    @property
    def depth(self) -> int:
        return 1 + (self.parent.depth if self.parent else 0)

    @property
    def operands(self) -> tuple[Value, ...]:
        """What it takes from outside before it starts."""
        return ()

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.following

    @property
    def outcomes(self) -> list[tuple[Value, ...]]:
        """All that may take the place of `carried`."""
        return [self.following]

    def own(self, roots: Sequence[Value]) -> Iterator[Value]:
        """The values that these need and that belong directly to it, operands first."""
        return (value for value in self._reached(roots) if value.scope is self)

    def encloses(self, value: Value) -> bool:
        scope = value.scope
        while scope and scope is not self:
            scope = scope.parent
        return scope is self

    def inside(self) -> list[Value]:
        """The values that belong to it, or to a region within it, operands first."""
        return [value for value in self._reached(self.yielded) if self.encloses(value)]

    def captured(self) -> list[Value]:
        """The values from outside that those use."""
        return [value for value in self._reached(self.yielded) if not self.encloses(value)]

    def _reached(self, roots: Sequence[Value]) -> Iterator[Value]:
        return walk(roots, lambda value: value.operands if self.encloses(value) else ())


@dataclass(frozen=True)
class Record:
    """A value that a flow keeps from the last of `every` so many steps."""

    value: Value
    every: Value


@dataclass(frozen=True)
class End:
    """A place in a flow's step. Where the condition holds, the flow ends there, with these values."""

    condition: Value
    values: tuple[Value, ...]


@dataclass(eq=False, repr=False, kw_only=True)
class Flow(Region):
    """A loop: `carried` starts as `initial`, and becomes `following` at each step."""

    steps: Value
    initial: tuple[Value, ...]
    step: Placeholder = field(init=False)
    records: list[Record] = field(default_factory=list)
    ends: list[End] = field(default_factory=list)

    @property
    def operands(self) -> tuple[Value, ...]:
        return (self.steps, *self.initial, *(record.every for record in self.records))

    @property
    def yielded(self) -> tuple[Value, ...]:
        at_ends = (value for end in self.ends for value in (end.condition, *end.values))
        return (*self.following, *(record.value for record in self.records), *at_ends)

    @property
    def outcomes(self) -> list[tuple[Value, ...]]:
        return [self.following, *(end.values for end in self.ends)]

    def segments(self) -> list[list[Value]]:
        """Its own values: those that each end is the first to need, and then the rest."""
        segments, done = [], set[Value]()
        for roots in (*((end.condition, *end.values) for end in self.ends), self.yielded):
            segments.append([value for value in self.own(roots) if value not in done])
            done.update(segments[-1])
        return segments


class Feedback(Region):
    """Streams that refer to each other: each of `carried` is its counterpart in `following`."""


@dataclass(eq=False, repr=False)
class Result(Value):
    """What one of a region's carried values comes to, or what a flow has recorded."""

    region: Region
    index: int

    @property
    def operands(self) -> tuple[Value, ...]:
        return (*self.region.operands, *self.region.yielded)


@dataclass(frozen=True)
class Fence:
    """From `sample` on, the param has this value."""

    sample: int
    param: Param
    value: float


@dataclass(frozen=True)
class Scene:
    name: str
    sample_rate: int
    """The rate at which generators and events count."""
    arguments: tuple[Input | Param, ...]
    outputs: Mapping[str, Value]
    fences: tuple[Fence, ...] = ()
    place: Place = None

    @property
    def inputs(self) -> list[Input]:
        return [argument for argument in self.arguments if isinstance(argument, Input)]

    @property
    def params(self) -> list[Param]:
        return [argument for argument in self.arguments if isinstance(argument, Param)]

    @property
    def timeline(self) -> tuple[tuple[int, str, float], ...]:
        """Its fences, in the form of events."""
        return tuple((fence.sample, fence.param.name, fence.value) for fence in self.fences)

    @property
    def input_streams(self) -> list[Input]:
        return [value for value in self.inputs if is_timed(value.type)]

    def calls_of(self, qualified_name: str) -> list[Call]:
        """In any region."""
        values = walk(self.outputs.values(), lambda value: value.operands)
        return [v for v in values if isinstance(v, Call) and v.op.qualified_name == qualified_name]

    def values(self, scope: Region | None = None) -> Iterator[Value]:
        """The values that the outputs need and that belong directly to `scope`, operands first."""
        if scope:
            return scope.own(scope.yielded)
        return (v for v in walk(self.outputs.values(), lambda value: value.operands) if v.scope is None)
