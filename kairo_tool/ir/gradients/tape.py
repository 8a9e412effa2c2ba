"""The backward pass: goes through a graph from its results, and adds up each value's cotangent."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from kairo_tool import graph
from kairo_tool.ir import folding, size
from kairo_tool.ir.boundaries import within
from kairo_tool.ir.builder import Builder, only_renames
from kairo_tool.ir.dtype import F32, F64
from kairo_tool.ir.gradients.flows import FlowAdjoint
from kairo_tool.ir.gradients.margins import Padded, onto_edges, padded_total
from kairo_tool.ir.gradients.marks import Pullback, Reversed, Scaled
from kairo_tool.ir.gradients.reversal import Reversal, on_clock, on_space, turned
from kairo_tool.ir.gradients.slopes import SLOPES
from kairo_tool.ir.gradients.transposition import Scattered, Term, scattered, transposed
from kairo_tool.ir.node import Node, Operand, broadcast, constant, node, select
from kairo_tool.ir.primitive import NoDerivativeError
from kairo_tool.ir.primitives import Apply, Broadcast, Cast, Feedback, Initial, ReduceBatch, State
from kairo_tool.ir.program import Program
from kairo_tool.ir.space import Clock, Pace, Space, clock_of, common_space, sizes_of
from kairo_tool.ir.types import Mismatch

_SCALINGS = (Apply("mul"), Scaled())


class Tape:
    """A cotangent has its value's axes. That of a stream is whole, and has a length even if the stream is
    endless: for as long as it was read."""

    def __init__(
        self,
        builder: Builder,
        results: Iterable[Node],
        variables: Collection[Node],
        makers: dict[Node, str],
        ends: Collection[Node] = (),
    ) -> None:
        """The pass goes from `results` to `variables`, and no further than `ends`. For messages, `makers`
        has the op that each node was made for."""
        self.builder, self.makers = builder, makers
        self.program = Program(
            "", {}, tuple(results), updates=dict(builder.updates), loops=tuple(builder.loops)
        )
        self.in_cycle = False
        """Whether the adjoint that is being asked for is part of a cycle, and so must go sample by sample."""
        self._open = set(self.program.enclosing(builder.current_loop))
        self._ends, self._reversal = ends, Reversal()
        self.active = self._between(variables)
        """The values through which the variables reach the results."""
        self._terms: defaultdict[Node, list[Node | Scattered]] = defaultdict(list)
        self._padded: defaultdict[Node, dict[str, list[Padded]]] = defaultdict(dict)
        self._totals: dict[Node, Node] = {}
        self._pulled: dict[Hashable, Sequence[Node]] = {}
        self._per_group: dict[Node, bool] = {}
        for group in self.program.components:
            inherited = any(self._per_group.get(x) for v in group for x in self.program.inputs_of(v))
            self._per_group |= {v: v.primitive.is_per_group(inherited) for v in group}

    def sources(self, value: Node) -> Sequence[Node]:
        if value in self._ends:
            return ()
        update = self.program.updates.get(value)
        return (*value.primitive.sources(value), *([] if update is None else [update]))

    def _between(self, variables: Collection[Node]) -> set[Node]:
        readers: dict[Node, list[Node]] = {v: [] for v in graph.walk(self.program.outputs, self.sources)}
        for value in readers:
            for source in self.sources(value):
                readers[source].append(value)
        return set(graph.walk((v for v in variables if v in readers), readers.__getitem__))

    def flow_around(self, value: Node) -> list[int]:
        """The finished flows that it is part of, from the inside out."""
        is_start = value.is_a(Initial)
        scope = self.program.loops[Initial.of(value).loop].parent if is_start else self.program.scopes[value]
        return [loop for loop in self.program.enclosing(scope) if loop not in self._open]

    def run(self) -> None:
        """Once the results have been given their cotangents."""
        members: defaultdict[Hashable, list[Node]] = defaultdict(list)
        for value in (value for value in self.program.nodes if value in self.active):
            members[self._vertex(value)].append(value)

        def inputs(vertex: Hashable) -> list[Hashable]:
            return [self._vertex(x) for v in members[vertex] for x in self.sources(v) if x in self.active]

        for group in reversed(graph.components(list(members), inputs)):
            values = [value for vertex in group for value in members[vertex]]
            if isinstance(loop := group[0], int):
                FlowAdjoint(self, loop, values).run()
            elif any(value.is_a(State, Feedback) for value in values if value not in self._ends):
                self._through_cycle(values)
            else:
                for value in values:
                    self._through(value)

    def _vertex(self, value: Node) -> Hashable:
        """A flow is one vertex with its results, and so are partners."""
        if value in self._ends:
            return value
        if loops := self.flow_around(value):
            return loops[-1]
        if (loop := value.primitive.awaited_loop) is not None:
            return loop
        key = value.primitive.partners(value)
        return value if key is None else (key,)

    def _through(self, value: Node, cycle: Collection[Node] = ()) -> None:
        if value in self._ends or (cotangent := self.cotangent(value)) is None:
            return
        for position, source in enumerate(value.primitive.sources(value)):
            if source not in self.active:
                continue
            self.in_cycle = source in cycle
            try:
                term = value.primitive.adjoint(self, value, cotangent, position)
            except NoDerivativeError as error:
                message = f"{self.makers.get(value, 'an op')} has no derivative: {error}"
                raise Mismatch(
                    message, "give it stop_gradient of its operand, or have the op state one"
                ) from None
            if isinstance(term, Node) and self._is_shared(source, value):
                term = self.builder.at_first_of_group(term)
            if term is not None:
                self.add(source, term)
        self.in_cycle = False

    def _is_shared(self, source: Node, reader: Node) -> bool:
        """Whether a group of the batch reads it, which is then at the group's first instance."""
        return self._per_group[reader] and not (self._per_group[source] or reader.is_a(ReduceBatch))

    def _through_cycle(self, values: Sequence[Node]) -> None:
        """Each state and each feedback has a twin that runs backwards, and that its cotangent updates."""
        entering = [c for v in values for term in self._terms[v] if (c := clock_of(term.space))]
        if not entering:
            return
        clock, cycle = _longest(entering), set(values)
        for value in values:
            self._terms[value] = [self._extended(self._dense(term), clock) for term in self._terms[value]]
        twins = self._twins([value for value in values if value.is_a(State, Feedback)], clock)
        for value, twin in twins.items():
            if (update := self.program.updates[value]) in self.active:
                self.add(update, turned(twin))
        order = graph.walk(values, lambda v: (x for x in v.primitive.sources(v) if x in cycle))
        for value in reversed([value for value in order if value not in twins]):
            self._through(value, cycle)
        for value, twin in twins.items():
            cotangent = self.cotangent(value)
            self.builder.update(
                twin, constant(0, twin.dtype) if cotangent is None else self.reversed(cotangent)
            )

    def _twins(self, values: Sequence[Node], clock: Clock) -> dict[Node, Node]:
        twins: dict[Node, Node] = {}
        for value in (value for value in values if value not in twins):
            space = (clock, *value.space[1:])
            if isinstance(state := value.primitive, State):
                group = [v for v in values if v.is_a(State) and State.of(v).group == state.group]
                states = self.builder.states(len(group), value.dtype, space, state.joinable)
                twins.update(zip(group, states, strict=True))
            else:
                twins[value] = self.builder.feedback(value.dtype, space)
        return twins

    def add(self, value: Node, term: Term) -> None:
        """To a value's cotangent. The term is summed over the axes along which the value was stretched."""
        own = clock_of(value.space)
        if isinstance(term, Padded):
            self._padded[value].setdefault(term.boundary, []).append(term)
        elif isinstance(term, Scattered) and not (own and own.length is None):
            self._terms[value].append(term)
        else:
            self._terms[value].append(self._fitted(self._dense(term), value))

    def _fitted(self, term: Node, value: Node) -> Node:
        extra, space = len(term.space) - len(value.space), value.space
        own = [None] * extra + list(space)

        def is_stretched(axis: int) -> bool:
            is_short = own[axis] == 1 or (size.is_at_most_one(own[axis]) and own[axis] != term.space[axis])
            return own[axis] is None or (is_short and term.space[axis] != 1)

        if gone := [axis for axis in range(len(own)) if is_stretched(axis)]:
            left = [axis for axis in range(len(own)) if axis not in gone]
            layout = [left.index(axis) if axis in left else None for axis in range(extra, len(own))]
            term = self.summed(term, gone)
            term = self.builder.transpose(term, layout) if left else broadcast(term, (1,) * len(space))
        if clock := clock_of(space):
            length = self.builder.length(term, 0) if clock.length is None else clock.length
            space = (Clock(clock.rate, length, max(clock.pace, Pace.WHOLE)), *space[1:])
        else:
            term = self.builder.untimed(term)
        return on_space(term.cast(value.dtype), space)

    def cotangent(self, value: Node) -> Node | None:
        """None if nothing has reached it. All its readers must have been gone through."""
        if value not in self._totals and (self._terms[value] or self._padded[value]):
            self._totals[value] = self._fitted(self.total(value), value)
        return self._totals.get(value)

    def total(self, value: Node, start: Node | None = None) -> Node:
        """The cotangent, added to `start` if that is given. It may lack the value's clock."""
        for boundary, padded in self._padded.pop(value, {}).items():
            self.add(value, self._unpadded(padded, value.space, boundary))
        terms = [term for term in self._terms[value] if isinstance(term, Node)]
        if clocks := [clock for term in terms if (clock := clock_of(term.space))]:
            terms = [self._extended(term, _longest(clocks)) for term in terms]
            # Turned round as one, they cancel the reversal of the next filter, if there can be any.
            goes_on = not self.active.isdisjoint(self.sources(value))
            if goes_on and len(backwards := list(filter(self._reversal.cancels, terms))) > 1:
                others = [term for term in terms if not self._reversal.cancels(term)]
                terms = [turned(self.reversed(functools.reduce(Node.__add__, backwards))), *others]
        total = functools.reduce(Node.__add__, terms) if terms else None
        if start is not None:
            total = start if total is None else start + self.builder.untimed(total)
        for term in self._terms[value]:
            total = self._dense(term, total) if isinstance(term, Scattered) else total
        assert total is not None
        return total

    def _unpadded(self, terms: Sequence[Padded], space: Space, boundary: str) -> Term:
        builder, lengths = self.builder, sizes_of(space)
        total, margins = padded_total(terms, lengths)
        if boundary == "clamp":
            return onto_edges(self, total, margins, lengths)
        axes = zip(builder.positions(total.space), margins, map(builder.number, lengths), strict=True)
        return scattered(
            self, total, space, [within(at - k, n, boundary) for at, k, n in axes], may_miss=False
        )

    def _dense(self, term: Node | Scattered, start: Node | None = None) -> Node:
        if isinstance(term, Node):
            return term
        start = broadcast(constant(0, term.values.dtype), term.space) if start is None else start
        total = self.builder.scatter_add(start, term.places, term.values)
        return on_clock(total, replace(own, pace=Pace.WHOLE)) if (own := clock_of(term.space)) else total

    def _extended(self, term: Node, clock: Clock) -> Node:
        assert clock.length is not None
        return on_clock(self.builder.extended(term, clock.length), clock)

    # For the primitives' rules.

    def scaled(self, cotangent: Node, slope: Operand) -> Node:
        """Their product, in which a cotangent of 0 gives 0 whatever the slope is."""
        slope = slope.cast(cotangent.dtype) if isinstance(slope, Node) else constant(slope, cotangent.dtype)
        space, plain = common_space((cotangent.space, slope.space)), _unstretched(cotangent)
        if slope.value in (1, -1):
            return cotangent if slope.value == 1 else -cotangent
        # A cycle with such a test in it would not be linear, and could not run in parallel.
        if slope.value is not None or plain.value or (self.in_cycle and not clock_of(slope.space)):
            return on_space(plain * slope, space)
        return node(Scaled(), cotangent.dtype, space, cotangent, slope)

    def spared(self, factor: Node, is_used: Node) -> Node:
        """A factor of a sum of products, without the NaNs and infinities that only meet cotangents of 0."""
        values = self.builder.table_values(factor)
        if values is not None and np.isfinite(values).all():
            return factor
        return select(is_used | factor.is_finite(), factor, 0)

    def is_used(self, cotangent: Node, axes: Sequence[int]) -> Node:
        """Whether any of it along those axes is not 0. They stay, with a length of 1."""
        flags = self.builder.untimed(cotangent).differs(0).cast(F32)
        return (folding.fold(self.builder, flags, "max", axes, True) if axes else flags) > 0

    def once(self, pullback: Pullback, *arguments: Node) -> Sequence[Node]:
        """Its terms may share states, which a second call would make anew."""
        if (pullback, arguments) not in self._pulled:
            self._pulled[pullback, arguments] = pullback(self, *arguments)
        return self._pulled[pullback, arguments]

    def through_function(self, value: Node, cotangent: Node, position: int) -> Node | None:
        slope = SLOPES[Apply.of(value).function](value, *value.operands)[position]
        return self.scaled(cotangent, slope) if isinstance(slope, Node) or slope else None

    def chosen(self, condition: Node, cotangent: Node) -> Node:
        return select(condition, cotangent, 0)

    def summed(self, x: Node, axes: Iterable[int], keep: bool = False) -> Node:
        wide = node(Cast(for_a_sum=True), F64, x.space, x) if x.dtype is F32 else x.cast(F64)
        return folding.fold(self.builder, wide, "sum", list(axes), keep).cast(x.dtype)

    def reversed(self, x: Node) -> Node:
        return self._reversal.of(x)

    def backwards(self, cotangent: Node, causal: Callable[[Node], Node]) -> Node:
        """The adjoint of a filter that does not change over time is that filter, run backwards."""
        return self.moved(cotangent, lambda x: turned(causal(self.reversed(x))))

    def delayed(self, x: Node, samples: int) -> Node:
        """In a cycle, the taps of a filter that changes with time then all read one delay line."""
        term = _bare(x)
        if self.in_cycle and samples > 1 and term.primitive in _SCALINGS:
            inner, slope = map(_bare, term.operands)
            if slope.primitive == Reversed() and clock_of(inner.space):
                late = node(Reversed(samples), slope.dtype, slope.space, *slope.operands)
                return on_space(term.with_operands([self.builder.delay(inner, samples), late]), x.space)
        return self.builder.delay(x, samples)

    def moved(self, cotangent: Node, linear: Callable[[Node], Node]) -> Node:
        """A scalar factor stays outside, so that the taps of a filter or a stencil all read one array."""
        if cotangent.primitive in _SCALINGS and not cotangent.operands[1].space:
            inner, factor = cotangent.operands
            return self.scaled(self.moved(on_space(inner, cotangent.space), linear), factor)
        if cotangent.primitive == Apply("neg"):
            return -self.moved(cotangent.operands[0], linear)
        return linear(cotangent)

    def transposed(self, cotangent: Node, space: Space, indices: Sequence[Node], boundary: str) -> Term:
        """The adjoint of `take` from an array of that space."""
        return transposed(self, cotangent, space, indices, boundary)

    def inner(self, results: Iterable[Node], variables: Collection[Node]) -> "Tape":
        """For a step of a flow, which ends at what the step is given."""
        return Tape(self.builder, results, variables, self.makers, ends=variables)


def _bare(x: Node) -> Node:
    while only_renames(x):
        x = x.operands[0]
    return x


def _unstretched(x: Node) -> Node:
    while x.is_a(Broadcast) and (not x.operands[0].space or x.operands[0].is_a(Broadcast)):
        x = x.operands[0]
    return x


def _longest(clocks: Sequence[Clock]) -> Clock:
    lengths = dict.fromkeys(clock.length for clock in clocks if clock.length is not None)
    return Clock(
        clocks[0].rate, functools.reduce(size.maximum, lengths), max(Pace.WHOLE, *(c.pace for c in clocks))
    )
