"""Calls each op's expansion, in order."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.stages.lower.cycles import close_cycles
from kairo_plugins.stages.lower.signature import describe
from kairo_tool.api import (
    F16,
    F32,
    F64,
    I64,
    Batch,
    Builder,
    Clock,
    CompileError,
    Complex,
    DType,
    Mismatch,
    Node,
    Operand,
    Program,
    Space,
    Sparsity,
    Spread,
    Stream,
    Strength,
    Tensor,
    Type,
    Value,
    Vector,
    as_size,
    broadcast,
    common_space,
    constant,
    is_fixed_by_inputs,
    is_timed,
    node,
    primitives,
    regions,
    scenes,
    shape_of,
    size,
    to_be_extended,
    variables,
    walk,
)

Lowered = Node | Complex | Vector

MOST_UNROLLED_STEPS = 256


def expand_scene(scene: scenes.Scene) -> Program:
    expander, checks = _expanded(scene)
    builder, outputs = expander.builder, []
    for name, value in scene.outputs.items():
        dtype = value.type.element.dtype
        real_parts = [part.cast(dtype) for part in _parts(expander.lowered[value])]
        if value.type.batch is not Batch.WHOLE:
            real_parts = [builder.regroup(part, reduced=True) for part in real_parts]
        outputs.append(node(primitives.Output(name), dtype, real_parts[0].space, *real_parts))
    for fence in scene.fences:
        if fence.param.name in builder.sizing:
            raise CompileError.at(
                fence.param.place, f"'{fence.param.name}' sets a size, so 'at' cannot change it"
            )
    program = Program(
        scene.name,
        {},
        tuple(outputs),
        tuple(checks),
        builder.updates,
        tuple(builder.loops),
        tuple(dict.fromkeys(builder.requirements)),
        tuple((fence.sample, fence.param.name, fence.value) for fence in scene.fences),
        builder.tables,
        expander.places,
    )
    whole = (expander.makers.get(v, "a flow") for v in program.nodes if program.waits_for_the_end(v))
    signature = describe(scene, builder.sizing, next(whole, None))
    signature["checks_each_block"] = any(
        _is_promise(check) and not is_fixed_by_inputs(check) for check in checks
    )
    # For a device that lacks a type, and must say what needs it. The first array stands before any scalar.
    made = sorted(program.nodes, key=lambda value: not value.space)
    signature["types"] = {str(v.dtype): _maker(v, expander.makers) for v in reversed(made)}
    return close_cycles(replace(program, signature=signature), builder, expander.makers)


def _maker(value: Node, makers: Mapping[Node, str]) -> str:
    if argument := value.primitive.argument:
        return f"the {value.primitive.name} '{argument}'"
    return makers.get(value, "a flow")


def _is_promise(check: Node) -> bool:
    return primitives.Check.of(check).is_promise


def _expanded(scene: scenes.Scene) -> tuple["_Expander", list[Node]]:
    """A promise about a computed value is checked on all of it, though the outputs need less."""
    expander = _Expander(scene)
    expander.block(None)
    checks = list(dict.fromkeys(expander.builder.checks))
    if not any(map(_is_promise, checks)) or not any(value.live for value in expander.lowered):
        return expander, checks
    checker = _Expander(scene, skips_dead=False)
    checker.block(None)
    promises = [check for check in dict.fromkeys(checker.builder.checks) if _is_promise(check)]
    if not all(map(is_fixed_by_inputs, promises)):
        return checker, list(dict.fromkeys(checker.builder.checks))
    expander.builder.tables |= checker.builder.tables
    return expander, [*promises, *(check for check in checks if not _is_promise(check))]


@contextmanager
def _located(place: scenes.Place) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        raise CompileError.at(place, str(mismatch), mismatch.hint) from None


def _loses_frames(operand: Type, call: scenes.Call) -> bool:
    """Whether an operand's frames are an axis like any other to this op."""
    if not isinstance(operand, Tensor) or not operand.frame_rate or call.op.takes_frames:
        return False
    result = call.type
    return not isinstance(result, Tensor) or (result.frame_rate, result.rank) != (
        operand.frame_rate,
        operand.rank,
    )


def _meeting_dtype(operand: Value, call: scenes.Call) -> DType | None:
    """The precision in which an op gets what comes of a file or of positions, if not its own."""
    result = call.type
    if operand.type.strength is Strength.LOADED:
        if result.strength is not Strength.LOADED:
            return None
    elif operand.type.strength is not Strength.INDEX:
        return None
    elif result.strength is not Strength.ARRAY:
        # A plugin may give its result the type of this operand, though it takes other arrays too.
        others = (v.type for v in call.operands if v.type.kind == operand.type.kind)
        result = next((type_ for type_ in others if type_.strength is Strength.ARRAY), result)
    return (
        result.working_dtype
        if result.working_dtype.is_float and operand.type.element.dtype.is_float
        else None
    )


def _parts(value: Lowered) -> tuple[Node, ...]:
    return (value,) if isinstance(value, Node) else value


def _is_endless(part: Node) -> bool:
    return any(isinstance(axis, Clock) and axis.length is None for axis in part.space)


def _assemble(type_: Type, parts: Sequence[Node]) -> Lowered:
    """All parts of a value have one space."""
    space = common_space(part.space for part in parts)
    parts = [broadcast(part, space) for part in parts]
    return (
        Vector(parts) if type_.element.components else Complex(*parts) if type_.element.complex else parts[0]
    )


def _converted(value: Lowered, to: Type) -> list[Node]:
    """The parts of `value` as a variable of a type at least as wide holds it."""
    parts = [part.cast(to.working_dtype) for part in _parts(value)]
    fixed = tuple(n for n in shape_of(to) if isinstance(n, int))
    space: Space = (Clock(to.sample_rate),) if isinstance(to, Stream) else fixed * (len(fixed) == to.rank)
    parts = [broadcast(part, space) for part in parts]
    if len(parts) < to.element.width:
        return [parts[0], constant(0, to.working_dtype)] if to.element.complex else parts * to.element.width
    return parts


def _regroup(region: scenes.Region, parts: Sequence[Node]) -> list[Lowered]:
    remaining = iter(parts)
    return [_assemble(v.type, [next(remaining) for _ in range(v.type.element.width)]) for v in region.carried]


class _Expander:
    def __init__(self, scene: scenes.Scene, skips_dead: bool = True) -> None:
        self.scene, self.skips_dead = scene, skips_dead
        self.builder = Builder(scene.sample_rate)
        self.lowered: dict[Value, Lowered] = {}
        self.makers: dict[Node, str] = {}
        """The op that each node was first made for."""
        self.places: dict[Node, int] = {}
        self.lacks_axes = False
        """Whether this pass over a flow has met a variable that is still to gain axes from a step."""

    def block(self, scope: scenes.Region | None) -> None:
        results: dict[scenes.Region, list[Lowered]] = {}
        for value in self.scene.values(scope):
            match value:
                case scenes.Input():
                    self.lowered[value] = self._input(value)
                case scenes.Param():
                    self.lowered[value] = self.builder.param(value.name).cast(value.type.working_dtype)
                case scenes.Constant():
                    self.lowered[value] = self._constant(value)
                case scenes.Call() if value.constant is not None and isinstance(value.type, Tensor):
                    self.lowered[value] = self._constant(value)
                case scenes.Call():
                    known = value.known
                    value.site.known = (
                        known if self.skips_dead else replace(known, live=Sparsity.of(value.type))
                    )
                    with _located(value.place):
                        self.lowered[value] = self._call(value)
                case scenes.Result():
                    if value.region not in results:
                        region = value.region
                        results[region] = (
                            self._flow(region) if isinstance(region, scenes.Flow) else self._feedback(region)
                        )
                    self.lowered[value] = results[value.region][value.index]

    def _input(self, value: scenes.Input) -> Lowered:
        type_, width = value.type, value.type.element.width
        space: Space = tuple(variables.axis_variable(value.name, axis) for axis in range(type_.rank))
        if isinstance(type_, Stream):
            first = value is self.scene.input_streams[0]
            space = (Clock(type_.sample_rate, variables.SAMPLES if first else str(space[0])),)
        elif isinstance(type_, Tensor):
            space = tuple(
                n if isinstance(n, int) else name for n, name in zip(type_.shape, space, strict=True)
            )
        parts = [
            node(primitives.Input(value.name, k, width), type_.element.dtype, space) for k in range(width)
        ]
        return _assemble(type_, parts)

    def _constant(self, value: Value) -> Lowered:
        assert value.constant is not None
        array, element, dtype = value.constant, value.type.element, value.type.working_dtype
        if value.type.strength is Strength.LOADED and dtype.is_float:
            # What was computed from a file has more digits than that, which a wider array may want.
            dtype = F64
        planes = (
            np.moveaxis(array, -1, 0) if element.components else [array.real, array.imag][: element.width]
        )
        return _assemble(
            value.type, [self.builder.table(p, dtype) if p.ndim else constant(p, dtype) for p in planes]
        )

    def _call(self, call: scenes.Call) -> Lowered:
        spaces = [_parts(self.lowered[operand])[0].space for operand in call.operands]
        if any(len(space) < operand.type.rank for space, operand in zip(spaces, call.operands, strict=True)):
            # The flow will be expanded again, and needs only the axes of this pass.
            self.lacks_axes = True
            space = common_space(spaces) if call.op.pointwise else ()
            stand_in = broadcast(constant(1, call.type.working_dtype), space)
            return _assemble(call.type, _converted(stand_in, call.type))
        arguments = self._arguments(call)

        def of_part(argument: Any, part: int | None) -> Any:
            if type(argument) is tuple:
                return tuple(of_part(item, part) for item in argument)
            return argument[part] if part is not None and isinstance(argument, Complex | Vector) else argument

        def expand(part: int | None) -> Any:
            return call.op.expand(self.builder, call.site, *(of_part(given, part) for given in arguments))

        element, spread = call.type.element, call.op.spread
        if (element.components and spread is not Spread.NONE) or (element.complex and spread is Spread.PARTS):
            parts = tuple(expand(part) for part in range(element.width))
        else:
            parts = _parts(expand(None))
        if any(operand.type.strength in (Strength.LOADED, Strength.INDEX) for operand in call.operands):
            parts = tuple(
                part.cast(call.type.working_dtype) if part.dtype.is_float else part for part in parts
            )
        result = _assemble(call.type, parts)
        first = _parts(result)[0]
        if (len(parts), first.dtype, len(first.space)) != (
            element.width,
            call.type.working_dtype,
            call.type.rank,
        ):
            raise CompileError.at(
                call.place, f"the expansion of {call.op.qualified_name} is not a {call.type}"
            )
        for made in walk(_parts(result), lambda value: () if value in self.makers else value.operands):
            self.makers.setdefault(made, call.op.label)
            if isinstance(call.place, int) and made.operands:
                self.places.setdefault(made, call.place)
        return result

    def _arguments(self, call: scenes.Call) -> list[Any]:
        """With each operand as the op is to see it: as long, as precise and within its range."""
        extended = self._extended(call.operands) if call.op.meets else {}
        precise = [
            argument
            for parameter, argument in zip(call.op.signature, call.arguments, strict=True)
            if isinstance(parameter, Operand) and parameter.precise
        ]

        def operand(given: Value) -> Lowered:
            parts = _parts(extended.get(given, self.lowered[given]))
            if _loses_frames(given.type, call):
                parts = tuple(map(self.builder.untimed, parts))
            if any(given is other for other in precise):
                # Half precision cannot count samples.
                widens = given.type.working_dtype is F16 and call.type.working_dtype is not F16
                dtype = F32 if widens else None
            else:
                dtype = _meeting_dtype(given, call)
            if dtype:
                parts = tuple(part.cast(dtype) for part in parts)
            return _assemble(given.type, parts)

        arguments = call.arguments_as(operand)
        for position, range_, subject in call.ranged():
            x, type_ = arguments[position], call.arguments[position].type
            if not is_timed(type_):
                self.builder.within(x, range_, subject)
            # A call that is refused may run first, so an op that relies on the range gets nothing outside it.
            arguments[position] = range_.clamped(x, x.dtype)
        return arguments

    def _extended(self, meeting: Sequence[Value]) -> dict[Value, Lowered]:
        """The streams that go on in zeros, for as long as a tail that they meet."""
        values = [meeting[k] for k in to_be_extended([value.type for value in meeting])]
        # A var that still holds the number that it started as has no end.
        values = [value for value in values if not _is_endless(_parts(self.lowered[value])[0])]
        lengths = [self.builder.length(_parts(self.lowered[value])[0], 0) for value in values]
        longest = functools.reduce(size.maximum, dict.fromkeys(lengths)) if lengths else 0
        return {
            v: _assemble(v.type, [self.builder.extended(part, longest) for part in _parts(self.lowered[v])])
            for v in values
        }

    def _flatten(self, region: scenes.Region, values: Sequence[Value]) -> list[Node]:
        pairs = zip(values, region.carried, strict=True)
        return [part for value, variable in pairs for part in _converted(self.lowered[value], variable.type)]

    def _body(self, region: scenes.Region, parts: Sequence[Node]) -> list[Node]:
        self.lowered.update(zip(region.carried, _regroup(region, parts), strict=True))
        self.block(region)
        return self._flatten(region, region.following)

    def _feedback(self, region: scenes.Region) -> list[Lowered]:
        """All streams of a cycle end together, with the first that enters it."""
        extended = self._extended(region.captured())
        outside = {value: self.lowered[value] for value in extended}
        self.lowered |= extended
        entering = (
            part.space
            for value in region.captured()
            for part in _parts(self.lowered[value])
            if isinstance(value.type, Stream)
        )
        types = [variable.type for variable in region.carried if isinstance(variable.type, Stream)]
        space = common_space([(Clock(types[0].sample_rate),), *entering])
        streams = [
            self.builder.feedback(t.working_dtype, space) for t in types for _ in range(t.element.width)
        ]
        for stream, definition in zip(streams, self._body(region, streams), strict=True):
            self.builder.update(stream, definition)
        self.lowered |= outside
        return _regroup(region, streams)

    def _flow(self, flow: scenes.Flow) -> list[Lowered]:
        def body(step: Node, parts: Sequence[Node]) -> list[Node]:
            self.lowered[flow.step], self.lacks_axes = step, lacked_axes
            following = self._body(flow, parts)
            recorded[:] = map(self._record, flow.records, regions.result_types(flow)[len(flow.carried) :])
            return following

        recorded: list[Lowered] = []
        lacked_axes = self.lacks_axes
        with _located(flow.place):
            steps = as_size(_parts(self.lowered[flow.steps])[0], "'steps'")
        parts = self._flatten(flow, flow.initial)
        kinds = {variable.type.kind for variable in flow.carried} - {"scalar"}
        is_short = isinstance(steps, int) and 0 < steps <= MOST_UNROLLED_STEPS
        if isinstance(steps, int) and is_short and kinds <= {"stream"} and not flow.records:
            # Unrolled, each step has its own filter state, and all of them share one pass over memory.
            for step in range(steps):
                parts = body(constant(step, I64), parts)
            return _regroup(flow, parts)
        if not isinstance(steps, int):
            names = ", ".join(sorted({f"'{name.split('.')[0]}'" for name in size.variables(steps)}))
            self.builder.require(
                size.less(-1, steps), f"{names} gives a flow %ld steps; it needs 0 or more", steps
            )
        place = flow.place if isinstance(flow.place, int) else None
        results = _regroup(flow, self.builder.loop(steps, parts, body, place))
        if self.lacks_axes and not self.builder.in_flow:
            hint = "start it with its shape, such as 0 times the array that it will hold"
            raise CompileError.at(flow.place, "the steps do not tell the shape of a var of this flow", hint)
        return [*results, *recorded]

    def _record(self, record: scenes.Record, type_: Type) -> Lowered:
        with _located(record.every.place):
            every = self.builder.size_of(_parts(self.lowered[record.every])[0], "'every'")
            self.builder.require(size.less(0, every), "'every' of record must be 1 or more, not %ld", every)
        parts = (part.cast(type_.working_dtype) for part in _parts(self.lowered[record.value]))
        return _assemble(type_, [self.builder.record(part, every) for part in parts])
