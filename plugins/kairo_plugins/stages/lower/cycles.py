"""Cuts each cycle of feedback at its delays, which leaves a graph whose operands form none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kairo_tool.api import SAME_POINT, Builder, CompileError, Node, Program, clock_of, node, primitives, walk

MOST_STATES = 24


def close_cycles(program: Program, builder: Builder, makers: Mapping[Node, str]) -> Program:
    """A delay of one sample becomes a state, which stays in a register, and so may a run of short ones. The
    others read a delay line, as does every delay in a cycle of tensors."""
    program = _without_states_of_tensors(program, builder)
    for cycle in (group for group in program.recurrences if not builder.feedbacks.isdisjoint(group)):
        for value in cycle:
            is_plain = all(access == SAME_POINT for _, access in value.reads)
            if not (is_plain or value.primitive.past_read(value) or _per_sample(value) is not None):
                message = (
                    f"{makers.get(value, 'this')} cannot be part of a cycle, which goes sample by sample"
                )
                raise CompileError.at(program.places.get(value, 0), message)
    return _Cutter(program, builder).rewritten()


def _per_sample(value: Node) -> Node | None:
    return value.primitive.per_sample(value) if clock_of(value.space) else None


def _of_tensors(program: Program) -> set[Node]:
    """The values of the cycles in which there is a stream of tensors."""
    cycles = (c for c in program.recurrences if any(v.is_a(primitives.State, primitives.Feedback) for v in c))
    return {value for cycle in cycles if any(len(v.space) > 1 for v in cycle) for value in cycle}


def _without_states_of_tensors(program: Program, builder: Builder) -> Program:
    """Each becomes a feedback of its update's last sample."""
    members = _of_tensors(program)
    states = (value for value in program.nodes if value in members and value.is_a(primitives.State))
    if not (feedbacks := {state: builder.feedback(state.dtype, state.space) for state in states}):
        return program
    program = program.rewrite(
        lambda old, operands: feedbacks[old] if old in feedbacks else old.with_operands(operands)
    )
    delayed = {own: builder.delay(program.updates[own], 1) for own in feedbacks.values()}
    return replace(program, updates={**program.updates, **delayed})


class _Cutter:
    """Also the `Cycle` that a primitive is unrolled in."""

    def __init__(self, program: Program, builder: Builder) -> None:
        self.program, self.builder, self.tables = program, builder, program.tables
        self.cycle_of = {value: number for number, group in enumerate(program.recurrences) for value in group}
        self.of_tensors = _of_tensors(program)
        self.is_short = list(map(self._fits_in_states, program.recurrences))
        self.new: dict[Node, Node] = {}
        # Both by the node of the old graph that they stand for.
        self.states: dict[Node, list[Node]] = {}
        self.lines: dict[Node, Node] = {}

    def rewritten(self) -> Program:
        program, new, feedbacks = self.program, self.new, self.builder.feedbacks
        for value in walk(program.nodes, self._present_inputs):
            if value in feedbacks:
                new[value] = new[program.updates[value]]
            elif self._past_read_in_cycle(value):
                new[value] = value.primitive.unroll(value, self)
            else:
                form = _per_sample(value) if value in self.of_tensors else None
                new[value] = (value if form is None else form).with_operands(new[x] for x in value.operands)
        updates = {
            new[v]: new[update] for v, update in program.updates.items() if v in new and v not in feedbacks
        }
        updates |= {line: new[source] for source, line in self.lines.items()}
        for source, states in self.states.items():
            updates |= zip(states, [new[source], *states], strict=False)
        return program.replaced(new, updates)

    def _past_read_in_cycle(self, value: Node) -> tuple[int, int] | None:
        delays = value.primitive.past_read(value)
        return delays if delays and self.cycle_of[value] == self.cycle_of[value.operands[0]] else None

    def _present_inputs(self, value: Node) -> tuple[Node, ...]:
        """Those that it needs at the same sample."""
        if value in self.builder.feedbacks:
            return (self.program.updates[value],)
        least, _ = self._past_read_in_cycle(value) or (0, 0)
        return value.operands[1:] if least > 0 else value.operands

    def present(self, value: Node) -> Node:
        return self.new[value]

    def past(self, source: Node, samples: int) -> Node:
        if samples == 0:
            return self.new[source]
        if (samples > 1 and not self.is_short[self.cycle_of[source]]) or source in self.of_tensors:
            return self.builder.delay(self.delay_line(source), samples)
        states = self.states.setdefault(source, [])
        while len(states) < samples:
            states += self.builder.states(1, source.dtype, source.space)
        return states[samples - 1]

    def _fits_in_states(self, cycle: Sequence[Node]) -> bool:
        """With no delay line at all, its kernel can take several instances at once. That pays if it has to
        go sample by sample anyway, and reads most of what the states pass on."""
        reads = [value for value in cycle if self._past_read_in_cycle(value)]
        if not reads or not all(value.is_a(primitives.Delay) for value in reads):
            return False
        delays = sorted(((primitives.Delay.of(v).samples, v.operands[0]) for v in reads), key=lambda d: d[0])
        longest = {source: samples for samples, source in delays}
        return delays[0][0] <= 2 and sum(longest.values()) <= min(2 * len(reads), MOST_STATES)

    def delay_line(self, source: Node) -> Node:
        line = node(primitives.DelayLine(len(self.lines)), source.dtype, source.space)
        return self.lines.setdefault(source, line)
