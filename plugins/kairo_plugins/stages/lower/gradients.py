"""Expands `grad`: marks the values that are differentiated by, and makes one backward pass for each `y`."""

from collections.abc import Sequence

from kairo_tool.api import (
    Builder,
    Mark,
    Mismatch,
    Node,
    Program,
    Tape,
    Value,
    broadcast,
    clock_of,
    constant,
    graph,
    primitives,
    scenes,
    watched,
)


class Gradients:
    def __init__(self, scene: scenes.Scene, builder: Builder, makers: dict[Node, str]) -> None:
        self.builder, self.makers = builder, makers
        self.calls = scene.calls_of(scenes.GRAD)
        self.steady: set[str] = set()
        """The params that a pass backwards in time reads, which no event may then change."""
        self._variables = {call.operands[1] for call in self.calls}
        self._marked: dict[Value, Sequence[Node]] = {}
        self._tapes: dict[object, Tape] = {}

    def marked(self, value: Value, parts: Sequence[Node]) -> Sequence[Node]:
        """The nodes by which the value is to be used."""
        if value not in self._variables:
            return parts
        if isinstance(value, scenes.Param):
            # A field's spacing reads it too.
            self._marked[value] = [self.builder.param(value.name)]
            return parts
        self._marked[value] = list(map(watched, parts))
        return self._marked[value]

    def of(self, call: scenes.Call, y: Node) -> list[Node]:
        """The parts of a call's result."""
        _check_place(call)
        asked = (other.operands[1] for other in self.calls if other.operands[0] is call.operands[0])
        variables = self._marked[call.operands[1]]
        tape = self._tapes.get(key := (y, self.builder.current_loop))
        if tape is None or not set(variables) <= set(tape.variables):
            known = [part for value in asked for part in self._marked.get(value, ())]
            tape = self._tapes[key] = Tape(self.builder, [y], known, self.makers)
            tape.add(y, constant(1, y.dtype))
            tape.run()
            if any(clock_of(value.space) for value in tape.active):
                params = (v for v in tape.program.nodes if v.is_a(primitives.Param))
                self.steady |= {primitives.Param.of(param).param for param in params}
        return [self._like(part, tape.cotangent(part)).cast(call.type.working_dtype) for part in variables]

    def _like(self, variable: Node, cotangent: Node | None) -> Node:
        """That of an endless stream is cut to the scene's length, as the stream would be."""
        builder, whole = self.builder, self.builder.whole(variable)
        if cotangent is None:
            return broadcast(constant(0, variable.dtype), whole.space)
        if whole.space[:1] == cotangent.space[:1] or not clock_of(whole.space):
            return cotangent
        return builder.gather(cotangent, builder.positions(whole.space), whole.space, "zero")

    def erased(self, program: Program) -> Program:
        """Without the primitives that only differentiating needs."""
        if not self.calls:
            return program

        def rule(old: Node, operands: tuple[Node, ...]) -> Node:
            new = old.with_operands(operands)
            new = new.primitive.erased(self.builder, new) if isinstance(new.primitive, Mark) else new
            if old in self.makers:
                self.makers.setdefault(new, self.makers[old])
            return new

        return program.rewrite(rule)


def _check_place(call: scenes.Call) -> None:
    y, x = call.operands
    if any(isinstance(region, scenes.Feedback) for region in call.regions):
        raise Mismatch("grad needs the whole signal, so it cannot be part of a cycle")
    earlier = {
        variable: (start, *outcomes)
        for flow in call.regions
        if isinstance(flow, scenes.Flow) and not flow.encloses(x)
        for variable, start, *outcomes in zip(flow.carried, flow.initial, *flow.outcomes, strict=True)
    }

    def sources(value: Value) -> Sequence[Value]:
        is_cut = isinstance(value, scenes.Call) and value.op.qualified_name in (
            scenes.STOP_GRADIENT,
            scenes.SIZE,
        )
        return () if is_cut else earlier.get(value, value.operands)

    if x in graph.walk((v for v in graph.walk([y], sources) if v in earlier), sources):
        hint = "for this step's part, give the value a name with 'let' inside the flow, and use that"
        raise Mismatch(
            "this gradient would go back through the earlier steps of the flow that it is in", hint
        )
