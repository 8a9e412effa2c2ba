"""Values that are defined in terms of themselves: flows and feedback."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kairo_tool import graph
from kairo_tool.ir.construct import innermost
from kairo_tool.ir.dtype import I32
from kairo_tool.ir.scenes import Call, End, Feedback, Flow, Place, Placeholder, Record, Region, Result, Value
from kairo_tool.ir.types import (
    Element,
    Field,
    Mismatch,
    Scalar,
    Stream,
    Strength,
    Tensor,
    Type,
    common_type,
    shape_of,
    stream_of,
)

_COUNTER = Scalar(Element(I32), strength=Strength.PARAM)


def flow(
    steps: Value,
    initial: Sequence[Value],
    body: Callable[[Flow], Sequence[Value]],
    parent: Region | None,
    place: Place,
) -> list[Result]:
    """Repeat `body`. A scalar that a step makes into a field, or an f32 that it makes an f64, is of
    that type from the start."""
    _check_count(steps, "steps")
    if steps.constant is not None and steps.constant < 0:
        raise Mismatch(f"'steps' cannot be negative, but is {steps.constant}", argument="steps")
    region = Flow(parent, place, steps=steps, initial=tuple(initial))
    region.step = Placeholder(_COUNTER, scope=region)

    def read() -> Sequence[Value]:
        region.records.clear()
        region.ends.clear()
        return body(region)

    # A literal that changes from step to step is no longer one, and is as precise as a param.
    _settle(region, [common_type([value.type, _COUNTER]) for value in initial], read)
    return _results(region)


def wider_than(region: Flow, stated: Sequence[Type]) -> list[Value]:
    """For a body that cannot be read with the present types: values to give in place of its results, so
    that it is read again with the stated kinds and elements. There are none if it has those already."""
    types = []
    for variable, type_ in zip(region.carried, stated, strict=True):
        own = variable.type
        if isinstance(type_, Stream | Tensor) and stream_of(type_) and not stream_of(own):
            type_ = replace(type_, endless=True)
        is_other = (own.kind, own.rank) != (type_.kind, type_.rank)
        types.append(common_type([own, type_ if is_other else own.of(type_.element)]))
    is_wider = types != [variable.type for variable in region.carried]
    return [Placeholder(type_, scope=region) for type_ in types] if is_wider else []


def record(region: Flow, value: Value, every: Value) -> None:
    """For a flow's body. Its result follows those of the variables."""
    _check_count(every, "every")
    if every.constant is not None and every.constant < 1:
        raise Mismatch(f"'every' must be 1 or more, not {every.constant}", argument="every")
    region.records.append(Record(value, every))
    _check_ends(region)


def end(region: Flow, condition: Value, values: Sequence[Value]) -> None:
    """For a flow's body: it ends here with these values, in each instance where the condition holds."""
    if not isinstance(condition.type, Scalar) or condition.type.element.width != 1:
        hint = 'make one number of it, as in reduce(abs(u), "max") < tolerance'
        raise Mismatch(f"'until' needs a real scalar, not a {condition.type}", hint)
    region.ends.append(End(condition, tuple(values)))
    _check_ends(region)


def _check_ends(region: Flow) -> None:
    if region.ends and region.records:
        hint = "instances may end in different steps, and a record has one length for all"
        raise Mismatch("a flow cannot have both 'until' and 'record'", hint)


def _check_count(count: Value, name: str) -> None:
    if not isinstance(count.type, Scalar) or count.type.element != Element(I32) or count.scope:
        raise Mismatch(f"'{name}' must be a whole-number constant or an i32 param", argument=name)


def _recorded(region: Flow, record: Record) -> Tensor:
    type_, steps, every = (
        common_type([record.value.type, _COUNTER]),
        region.steps.constant,
        record.every.constant,
    )
    count = None if steps is None or every is None else int(steps // every)
    return Tensor(type_.element, (count, *shape_of(type_)), strength=type_.strength, batch=type_.batch)


def feedback(
    guesses: Sequence[Stream | Tensor],
    body: Callable[[Feedback], Sequence[Value]],
    parent: Region | None,
    place: Place,
) -> list[Result]:
    """Streams that `body` defines in terms of each other. Their types are at least as wide as `guesses`."""
    region = Feedback(parent, place)
    _settle(region, [replace(guess, endless=True) for guess in guesses], lambda: body(region))
    calls = [value for value in region.inside() if isinstance(value, Call)]
    types = [value.type for value in (*region.carried, *calls)]
    if len({stream.sample_rate for stream in map(stream_of, types) if stream}) > 1:
        raise Mismatch("all streams of a cycle must run at one rate")

    # A delay that can be 0 is held to one sample or more if a cycle has no other.
    for value in _undelayed(region):
        if isinstance(value, Call) and value.op.delay(value.site, *value.arguments)[1] >= 1:
            value.site.least_delay = 1
    if _undelayed(region):
        raise Mismatch(
            "this cycle has no delay of a sample or more",
            "feed back the past, as in delay(y, 1)",
            mlir_hint="feed back the past, as in kairo.stream.delay %y, 1",
        )
    return _results(region)


def shortest_delay(region: Region) -> float:
    ranges = (
        value.op.delay(value.site, *value.arguments) for value in region.inside() if isinstance(value, Call)
    )
    return min((least for least, most in ranges if most), default=0)


def _settle(region: Region, types: list[Type], body: Callable[[], Sequence[Value]]) -> None:
    """Run `body` until the types that it is given hold what it gives."""
    while True:
        region.carried = tuple(Placeholder(type_, scope=region) for type_ in types)
        region.following = tuple(body())
        given = zip(types, *region.outcomes, strict=True)
        widened = [common_type([type_, *(value.type for value in values)]) for type_, *values in given]
        if widened == types:
            return
        types = [_forgetting(region, type_) for type_ in widened]


def _forgetting(region: Region, type_: Type) -> Type:
    """A signal that one step makes, or the start of a slice, is gone by the next."""
    if isinstance(type_, Field):
        is_gone = [isinstance(cut.start, Value) and region.encloses(cut.start) for cut in type_.cuts]
        cuts = (
            replace(cut, start=None) if gone else cut for cut, gone in zip(type_.cuts, is_gone, strict=True)
        )
        type_ = replace(type_, cuts=tuple(cuts))
    if type_.spectrum and type_.spectrum.signal and region.encloses(type_.spectrum.signal):
        return replace(type_, spectrum=replace(type_.spectrum, signal=None))
    return type_


def result_types(region: Region) -> list[Type]:
    recorded = [_recorded(region, record) for record in region.records] if isinstance(region, Flow) else []
    return [*(variable.type for variable in region.carried), *recorded]


def _results(region: Region) -> list[Result]:
    scope, types = innermost((*region.operands, *region.captured())), result_types(region)
    return [Result(type_, region, k, place=region.place, scope=scope) for k, type_ in enumerate(types)]


def _undelayed(region: Feedback) -> list[Value]:
    """The values on cycles that do not pass through the past."""
    definitions: dict[Value, Value] = dict(zip(region.carried, region.following, strict=True))

    def present(value: Value) -> Sequence[Value]:
        if value in definitions:
            return [definitions[value]]
        delayed = isinstance(value, Call) and value.op.delay(value.site, *value.arguments)[0] >= 1
        return value.operands[delayed:] if region.encloses(value) else ()

    groups = graph.components(region.inside(), present)
    return [value for group in groups for value in group if len(group) > 1 or value in present(value)]
