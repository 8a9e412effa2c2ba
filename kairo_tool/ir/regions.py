"""Values that are defined in terms of themselves: flows and feedback."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kairo_tool.ir import graph
from kairo_tool.ir.construct import innermost
from kairo_tool.ir.dtype import I32
from kairo_tool.ir.scenes import Call, Feedback, Flow, Place, Placeholder, Region, Result, Value
from kairo_tool.ir.types import Element, Firmness, Mismatch, Scalar, Stream, Type, common_type

_COUNTER = Scalar(Element(I32), firmness=Firmness.PARAM)


def flow(
    steps: Value,
    initial: Sequence[Value],
    body: Callable[[Flow], Sequence[Value]],
    parent: Region | None,
    place: Place,
) -> list[Result]:
    """Repeat `body`. A scalar that a step makes into a field, or an f32 that it makes an f64, is of
    that type from the start."""
    if not isinstance(steps.type, Scalar) or steps.type.element != Element(I32) or steps.scope:
        raise Mismatch("'steps' must be a whole-number constant or an i32 param", argument="steps")
    if steps.constant is not None and steps.constant < 0:
        raise Mismatch(f"'steps' cannot be negative, but is {steps.constant}", argument="steps")
    region = Flow(parent, place, steps=steps, initial=tuple(initial))
    region.step = Placeholder(_COUNTER, scope=region)
    # A literal that changes from step to step is no longer one, and is as precise as a param.
    _settle(region, [common_type([value.type, _COUNTER]) for value in initial], lambda: body(region))
    return _results(region)


def feedback(
    guesses: Sequence[Stream],
    body: Callable[[Feedback], Sequence[Value]],
    parent: Region | None,
    place: Place,
) -> list[Result]:
    """Streams that `body` defines in terms of each other. Their types are at least as wide as `guesses`."""
    region = Feedback(parent, place)
    _settle(region, [replace(guess, endless=True) for guess in guesses], lambda: body(region))
    calls = [value for value in region.inside() if isinstance(value, Call)]
    types = [value.type for value in (*region.carried, *calls)]
    if len({type_.sample_rate for type_ in types if isinstance(type_, Stream)}) > 1:
        raise Mismatch("all streams of a cycle must run at one rate")

    # A delay that can be 0 is held to one sample or more if a cycle has no other.
    for value in _undelayed(region):
        if isinstance(value, Call) and value.op.delay(value.site, *value.arguments)[1] >= 1:
            value.site.least_delay = 1
    if _undelayed(region):
        raise Mismatch("this cycle has no delay of a sample or more", "feed back the past, as in delay(y, 1)")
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
        widened = [common_type([t, value.type]) for t, value in zip(types, region.following, strict=True)]
        if widened == types:
            return
        types = [_forget_signal(region, type_) for type_ in widened]


def _forget_signal(region: Region, type_: Type) -> Type:
    """A signal that one step makes is gone by the next."""
    if type_.spectrum and type_.spectrum.signal and region.encloses(type_.spectrum.signal):
        return replace(type_, spectrum=replace(type_.spectrum, signal=None))
    return type_


def _results(region: Region) -> list[Result]:
    scope = innermost((*region.operands, *region.captured()))
    return [
        Result(v.type, region, index, place=region.place, scope=scope)
        for index, v in enumerate(region.carried)
    ]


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
