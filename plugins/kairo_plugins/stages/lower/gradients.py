"""Expands `grad`: marks the values that are differentiated by, and makes one backward pass for each `y`."""

import functools
from collections.abc import Mapping, Sequence

from kairo_tool.api import (
    Builder,
    CompileError,
    FenceInliner,
    Mark,
    Mismatch,
    Node,
    Program,
    Tape,
    Value,
    as_passed,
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
        self.scene, self.builder, self.makers = scene, builder, makers
        fenced = [builder.param(fence.param.name) for fence in scene.fences]
        builder.fenced.update(fenced, map(as_passed, fenced))
        self.calls = scene.calls_of(scenes.GRAD)
        self.steady: set[str] = set()
        """The params that a pass backwards in time reads, which no event may then change."""
        self._variables = {call.operands[1] for call in self.calls}
        self._marked: dict[Value, Sequence[Node]] = {}
        self._tapes: dict[object, tuple[Tape, Mapping[Node, Sequence[Node]]]] = {}
        """Each with the nodes that stand for each of its variables."""
        self._fenced: dict[Node, scenes.Place] = {}
        """Each `y` that depends on what an `at` changes, with the place of its `grad`."""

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
        key = (y, self.builder.current_loop)
        if key not in self._tapes or not set(variables) <= self._tapes[key][1].keys():
            self._tapes[key] = self._backward(call, y, [x for v in asked for x in self._marked.get(v, ())])
        tape, versions = self._tapes[key]
        terms = ([self._like(x, tape.cotangent(x)) for x in versions[part]] for part in variables)
        return [functools.reduce(Node.__add__, each).cast(call.type.working_dtype) for each in terms]

    def _backward(
        self, call: scenes.Call, y: Node, variables: Sequence[Node]
    ) -> tuple[Tape, Mapping[Node, Sequence[Node]]]:
        builder, versions = self.builder, {x: [x] for x in variables}
        if builder.is_fenced(y):
            # A pass backwards in time cannot follow fences, so they become part of the graph.
            self._fenced[y] = call.place
            self.steady |= {param.name for param in self.scene.params}
            so_far = Program("", {}, (*variables, y), updates=builder.updates, fences=self.scene.timeline)
            inliner = FenceInliner(so_far, builder, as_passed)
            builder.updates |= (inlined := self._inlined(inliner)).updates
            versions = {x: list(dict.fromkeys(inliner.versions[x])) for x in variables}
            versions |= {x: [as_passed(x)] for x in variables if x in builder.fenced}
            y = inlined.outputs[-1]
        tape = Tape(builder, [y], [x for each in versions.values() for x in each], self.makers)
        tape.add(y, constant(1, y.dtype))
        tape.run()
        if any(clock_of(value.space) for value in tape.active):
            params = (v for v in tape.program.nodes if v.is_a(primitives.Param))
            self.steady |= {primitives.Param.of(param).param for param in params}
        return tape, versions

    def _inlined(self, inliner: FenceInliner) -> Program:
        program = inliner.inlined()
        for old, versions in inliner.versions.items():
            for new in versions if old in self.makers else ():
                self.makers.setdefault(new, self.makers[old])
        return program

    def _without_fences(self, program: Program) -> Program:
        inliner = FenceInliner(program, self.builder, as_passed)
        for y, place in self._fenced.items():
            sources = graph.walk([y], lambda value: () if value.is_a(primitives.Result) else value.operands)
            if any(value.is_a(primitives.Carried) and value in inliner.changing for value in sources):
                message = (
                    "'at' cannot change both a var of a flow and what a gradient in that flow depends on"
                )
                raise CompileError.at(place, message, "give the var a param of its own that no 'at' changes")
        return self._inlined(inliner)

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

        return (self._without_fences(program) if self._fenced else program).rewrite(rule)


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
