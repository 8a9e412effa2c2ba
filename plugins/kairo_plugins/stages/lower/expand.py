"""Calls each op's expansion, in order."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.stages.lower.cycles import close_cycles
from kairo_plugins.stages.lower.gradients import Gradients
from kairo_plugins.stages.lower.signature import describe
from kairo_tool.api import (
    BOOL,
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
    as_tensor,
    broadcast,
    clock_of,
    common_space,
    constant,
    differentiated_as,
    differentiating,
    is_fixed_by_inputs,
    is_timed,
    node,
    primitives,
    rate_of,
    regions,
    scenes,
    select,
    shape_of,
    size,
    stop_gradient,
    stream_of,
    takes_only_streams,
    to_be_extended,
    variables,
    walk,
)

Lowered = Node | Complex | Vector

MOST_UNROLLED_STEPS = 256


def expand_scene(scene: scenes.Scene) -> Program:
    with differentiating(bool(scene.calls_of(scenes.GRAD))):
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
        scene.timeline,
        builder.tables,
        expander.places,
        {place: expander.makers[value] for value, place in expander.places.items()},
    )
    program = expander.gradients.erased(program)
    whole = (expander.makers.get(v, "a flow") for v in program.nodes if program.waits_for_the_end(v))
    signature = describe(scene, builder.sizing, expander.gradients.steady, next(whole, None))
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


def _loses_frames(seen: Type, call: scenes.Call) -> bool:
    """Whether an operand's frames are an axis like any other to this op."""
    if not isinstance(seen, Tensor) or not seen.frame_rate or call.op.takes_frames:
        return False
    result = stream_of(call.type)
    return not result or (result.sample_rate, call.type.rank) != (seen.frame_rate, seen.rank)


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


def _comes_of_floats(number: Node) -> bool:
    return any(v.dtype.is_float for v in walk([number], lambda v: () if v.dtype.is_float else v.operands))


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
    stream, shape = stream_of(to), shape_of(to)
    space: Space = tuple(n for n in shape[bool(stream) :] if isinstance(n, int))
    if stream and (stream is to or stream.endless or clock_of(parts[0].space)):
        space = (Clock(stream.sample_rate), *space)
    parts = [broadcast(part, space * (len(space) == to.rank)) for part in parts]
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
        self.gradients = Gradients(scene, self.builder, self.makers)
        for param in scene.params:
            if param.range:
                self.builder.within(self.builder.param(param.name), param.range, f"'{param.name}'")
        self.lacks_axes = False
        """Whether this pass over a flow has met a variable that is still to gain axes from a step."""

    def block(self, scope: scenes.Region | None) -> None:
        self._lower(self.scene.values(scope), {})

    def _lower(self, values: Iterable[Value], results: dict[scenes.Region, list[Lowered]]) -> None:
        for value in values:
            if (lowered := self._value(value, results)) is not None:
                self._bind([value], [lowered])

    def _bind(self, values: Iterable[Value], lowered: Iterable[Lowered]) -> None:
        for value, own in zip(values, lowered, strict=True):
            parts = self.gradients.marked(value, _parts(own))
            self.lowered[value] = own if parts == _parts(own) else _assemble(value.type, parts)

    def _value(self, value: Value, results: dict[scenes.Region, list[Lowered]]) -> Lowered | None:
        """None for a placeholder, which its region has given a value."""
        match value:
            case scenes.Input():
                return self._input(value)
            case scenes.Param():
                return self.builder.param(value.name).cast(value.type.working_dtype)
            case scenes.Constant():
                return self._constant(value)
            case scenes.Call() if value.constant is not None and isinstance(value.type, Tensor):
                return self._constant(value)
            case scenes.Call():
                known = value.known
                value.site.known = known if self.skips_dead else replace(known, live=Sparsity.of(value.type))
                with _located(value.place):
                    return self._call(value)
            case scenes.Result(region=region):
                if region not in results:
                    results[region] = (
                        self._flow(region) if isinstance(region, scenes.Flow) else self._feedback(region)
                    )
                return results[region][value.index]
        return None

    def _input(self, value: scenes.Input) -> Lowered:
        type_, width = value.type, value.type.element.width
        space: Space = tuple(variables.axis_variable(value.name, axis) for axis in range(type_.rank))
        space = tuple(
            n if isinstance(n, int) else name for n, name in zip(shape_of(type_), space, strict=True)
        )
        if stream := stream_of(type_):
            first = value is self.scene.input_streams[0]
            space = (Clock(stream.sample_rate, variables.SAMPLES if first else str(space[0])), *space[1:])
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
        is_gradient = call.op.qualified_name == scenes.GRAD
        arguments = [] if is_gradient else self._arguments(call)

        def of_part(argument: Any, part: int | None) -> Any:
            if type(argument) is tuple:
                return tuple(of_part(item, part) for item in argument)
            return argument[part] if part is not None and isinstance(argument, Complex | Vector) else argument

        def expand(part: int | None) -> Any:
            return call.op.expand(self.builder, call.site, *(of_part(given, part) for given in arguments))

        element, spread = call.type.element, call.op.spread
        if is_gradient:
            parts = tuple(self.gradients.of(call, _parts(self.lowered[call.operands[0]])[0]))
        elif (element.components and spread is not Spread.NONE) or (
            element.complex and spread is Spread.PARTS
        ):
            parts = tuple(expand(part) for part in range(element.width))
        else:
            parts = _parts(expand(None))
        if any(operand.type.strength in (Strength.LOADED, Strength.INDEX) for operand in call.operands):
            parts = tuple(
                part.cast(call.type.working_dtype) if part.dtype.is_float else part for part in parts
            )
        if not call.type.element.dtype.is_float and any(v.type.element.dtype.is_float for v in call.operands):
            # Sizes and positions stay as they are, since later ops look into them.
            parts = tuple(stop_gradient(part) if _comes_of_floats(part) else part for part in parts)
        result = _assemble(call.type, [self._in_time_of(call.type, part) for part in parts])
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

    def _in_time_of(self, type_: Type, part: Node) -> Node:
        """An op that moves values along time need not mind whether its result still has a clock."""
        if not (stream := stream_of(type_)):
            return self.builder.untimed(part)
        return self.builder.timed(part, stream.sample_rate) if len(part.space) == type_.rank else part

    def _arguments(self, call: scenes.Call) -> list[Any]:
        """With each operand as the op is to see it: as long, as precise and within its range."""
        extended = self._extended(call.meeting)
        precise = [value for parameter, value, _ in call.uses() if parameter.precise]
        seen = {value: type_ for _, value, type_ in call.uses()}

        def operand(given: Value) -> Lowered:
            parts = _parts(extended.get(given, self.lowered[given]))
            if _loses_frames(seen[given], call):
                parts = tuple(map(self.builder.untimed, parts))
            if seen[given].element != given.type.element:
                dtype: DType | None = seen[given].working_dtype
            elif any(given is other for other in precise):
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
            clamped = range_.clamped(x, x.dtype)
            arguments[position] = clamped if is_timed(type_) else differentiated_as(clamped, x)
        return self._on_each_element(call, arguments) if call.is_lifted else arguments

    def _on_each_element(self, call: scenes.Call, arguments: list[Any]) -> list[Any]:
        """For a lifted op: plain streams gain the axes of a sample, and the first operand has them all."""
        spaces = []
        for position, (parameter, value) in enumerate(zip(call.op.signature, call.arguments, strict=True)):
            if takes_only_streams(parameter) and value:
                lacking = (call.type.rank - value.type.rank) * is_timed(value.type)
                parts = [self.builder.with_axes(part, lacking) for part in _parts(arguments[position])]
                arguments[position] = _assemble(value.type, parts)
                spaces.append(parts[0].space)
        first = [broadcast(part, common_space(spaces)) for part in _parts(arguments[0])]
        return [_assemble(call.arguments[0].type, first), *arguments[1:]]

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
        self._bind(region.carried, _regroup(region, parts))
        self.block(region)
        return self._flatten(region, region.following)

    def _body_with_ends(self, flow: scenes.Flow, parts: Sequence[Node]) -> list[Node]:
        """The last part is -1 in the instances that have ended, whose other parts then stay as they are."""
        *parts, flag = parts
        self._bind(flow.carried, _regroup(flow, parts))
        running, results = flag.equal(0), dict[scenes.Region, list[Lowered]]()
        choices = [(~running, parts)]
        for values, end in itertools.zip_longest(flow.segments(), flow.ends):
            with self.builder.only_where(running):
                self._lower(values, results)
            if end:
                holds = _parts(self.lowered[end.condition])[0].cast(BOOL)
                choices.append((holds, self._flatten(flow, end.values)))
                running &= ~holds
        following = self._flatten(flow, flow.following)
        for holds, kept in reversed(choices):
            following = [select(holds, a, b) for a, b in zip(kept, following, strict=True)]
        return [*following, running.cast(I64) - 1]

    def _feedback(self, region: scenes.Region) -> list[Lowered]:
        """All streams of a cycle end together, with the first that enters it."""
        extended = self._extended(region.captured())
        outside = {value: self.lowered[value] for value in extended}
        self.lowered |= extended
        entering = (_parts(self.lowered[v])[0].space[:1] for v in region.captured() if is_timed(v.type))
        types = [variable.type for variable in region.carried for _ in range(variable.type.element.width)]
        rate = next(stream.sample_rate for stream in map(stream_of, types) if stream)
        time = common_space([(Clock(rate),), *(axes for axes in entering if rate_of(axes) == rate)])
        spaces = [(*time, *(n if isinstance(n, int) else 1 for n in shape_of(t)[1:])) for t in types]
        checks, requirements = len(self.builder.checks), len(self.builder.requirements)
        while True:
            streams = list(map(self.builder.feedback, (t.working_dtype for t in types), spaces))
            definitions = self._body(region, streams)
            # A size that the call gives shows only in the definitions.
            widened = [
                (*time, *common_space((s[1:], d.space[1:]))) for s, d in zip(spaces, definitions, strict=True)
            ]
            if widened == spaces:
                break
            spaces = widened
            del self.builder.checks[checks:], self.builder.requirements[requirements:]
        for stream, definition in zip(streams, definitions, strict=True):
            self.builder.update(stream, definition)
        self.lowered |= outside
        return _regroup(region, streams)

    def _flow(self, flow: scenes.Flow) -> list[Lowered]:
        def body(step: Node, parts: Sequence[Node]) -> list[Node]:
            self.lowered[flow.step], self.lacks_axes = step, lacked_axes
            following = self._body_with_ends(flow, parts) if flow.ends else self._body(flow, parts)
            recorded[:] = map(self._record, flow.records, regions.result_types(flow)[len(flow.carried) :])
            return following

        recorded: list[Lowered] = []
        lacked_axes = self.lacks_axes
        with _located(flow.place):
            steps = as_size(_parts(self.lowered[flow.steps])[0], "'steps'")
        parts = self._flatten(flow, flow.initial)
        are_streams = all(
            not v.type.rank or as_tensor(v.type).is_stream or isinstance(v.type, Stream) for v in flow.carried
        )
        is_short = isinstance(steps, int) and 0 < steps <= MOST_UNROLLED_STEPS
        if isinstance(steps, int) and is_short and are_streams and not (flow.records or flow.ends):
            # Unrolled, each step has its own filter state, and all of them share one pass over memory.
            for step in range(steps):
                parts = body(constant(step, I64), parts)
            return _regroup(flow, parts)
        if not isinstance(steps, int):
            names = ", ".join(sorted({f"'{name.split('.')[0]}'" for name in size.variables(steps)}))
            self.builder.require(
                size.less(-1, steps), f"{names} gives a flow %ld steps; it needs 0 or more", steps
            )
        place, flag = (
            flow.place if isinstance(flow.place, int) else None,
            [constant(0, I64)] * bool(flow.ends),
        )
        results = _regroup(flow, self.builder.loop(steps, [*parts, *flag], body, place, stops=bool(flag)))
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
