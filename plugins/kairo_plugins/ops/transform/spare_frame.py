"""One more frame for `istft`, where only the edge of the last window would cover the stream's end.

Dividing by so small a weight is harmless for frames as `stft` made them, but turns masked ones into a burst.
The spare frame must go through the same ops as the others, so those are applied again, to a longer `stft`.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.transform import windows
from kairo_tool.api import (
    Builder,
    Complex,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Size,
    Spread,
    Strength,
    Tensor,
    Type,
    Value,
    apply,
    construct,
    graph,
    regions,
    scenes,
    size,
)

_STFT = "kairo.transform.stft"
_LEAST_SHARE = 0.1
"""Of the least weight that the windows add up to in the middle of a stream."""


def spare_count(length: Size, hop: int, reach: int | None, least: int | None) -> Size:
    """1 or 0. There is a spare frame if, once `reach` is taken off, `least` samples or more are left over."""
    if reach is None or least is None:
        return 0
    left = size.add(length, -reach)
    return size.both(size.less(-1, left), size.less(least - 1, size.remainder(left, hop)))


def with_spare_frame(s: Value, hop: int, window: str) -> tuple[Value, Value] | None:
    """`s` again, and the frames that its `stft` has without the spare one. None if it never needs one."""
    values = list(graph.walk([s], lambda value: value.operands if _is_of_frames(value) else ()))
    calls = [value for value in values if isinstance(value, scenes.Call)]
    sources = {call: _named(call) for call in calls if call.op.qualified_name == _STFT}
    sources = {call: given for call, given in sources.items() if given["hop"] == hop}
    if not sources or any(given["spare_reach"] is not None for given in sources.values()):
        return None
    first, settings = next(iter(sources.items()))
    n_fft, margin = settings["n_fft"], settings["n_fft"] // 2 * settings["center"]
    if hop > n_fft or (least := _least_left_over(window, n_fft, hop, margin)) is None:
        return None

    spare = {"spare_reach": n_fft - 2 * margin, "spare_least": least}
    new: dict[Value, Value] = {call: _applied(call, given | spare) for call, given in sources.items()}

    def longer(reader: scenes.Call, operand: Value) -> Value:
        type_ = operand.type
        if operand in new or not isinstance(type_, Tensor) or type_.endless:
            return new.get(operand, operand)
        spans_frames = reader.op.pointwise and type_.rank == reader.type.rank and type_.shape[0] != 1
        if not (spans_frames or type_.frame_rate):
            return operand
        given = {"x": operand, "frames": first, "longer": new[first]}
        return construct.call(RepeatLastFrame(), given, reader.site.sample_rate, reader.place)

    def again(old: Iterable[Value]) -> None:
        for value in filter(_is_of_frames, old):
            if isinstance(value, scenes.Result) and any(v in new for v in value.region.captured()):
                body = functools.partial(cycle, value.region)
                guesses = [v.type for v in value.region.carried if isinstance(v.type, Tensor)]
                if value.region not in cycles:
                    cycles[value.region] = regions.feedback(guesses, body, value.region.parent, value.place)
                new[value] = cycles[value.region][value.index]
            elif isinstance(value, scenes.Call) and any(operand in new for operand in value.operands):
                new[value] = _applied(value, _named(value, functools.partial(longer, value)))

    def cycle(old: scenes.Region, region: scenes.Region) -> list[Value]:
        new.update(zip(old.carried, region.carried, strict=True))
        again(old.own(old.following))
        return [new.get(value, value) for value in old.following]

    cycles: dict[scenes.Region, list[scenes.Result]] = {}
    again(value for value in values if not isinstance(value.scope, scenes.Feedback))
    return (new[s], first) if s in new else None


def _least_left_over(window: str, n_fft: int, hop: int, margin: int) -> int | None:
    """The fewest samples after the last whole frame at which the last covered one has too little weight."""
    squares = np.pad(windows.values(window, n_fft) ** 2, (0, -n_fft % hop)).reshape(-1, hop)
    weights = np.cumsum(squares[::-1], axis=0)[::-1].ravel()
    last = np.minimum(np.arange(hop) + n_fft - margin - 1, n_fft - 1)
    (weak,) = np.nonzero(weights[last] < _LEAST_SHARE * weights[:hop].min())
    return int(weak[0]) if weak.size else None


def _is_of_frames(value: Value) -> bool:
    """Whether an op or a cycle has made it, frame by frame, from other frames."""
    if not isinstance(value.type, Tensor) or value.type.frame_rate is None:
        return False
    if isinstance(value, scenes.Result):
        return isinstance(value.region, scenes.Feedback)
    return isinstance(value, scenes.Call) and value.op.qualified_name != _STFT


def _named(call: scenes.Call, convert: Callable[[Value], Value] = lambda operand: operand) -> dict[str, Any]:
    return dict(
        zip((parameter.name for parameter in call.op.signature), call.arguments_as(convert), strict=True)
    )


def _applied(like: scenes.Call, given: dict[str, Any]) -> Value:
    return construct.call(like.op, given, like.site.sample_rate, like.place)


class RepeatLastFrame(Op):
    """A tensor with a row for each of `frames`, whose last also serves for the spare frame of `longer`."""

    name = None
    label = "istft"
    qualified_name = "kairo.transform.repeat_last_frame"
    signature = (Operand("x", (Tensor,)), Operand("frames", (Tensor,)), Operand("longer", (Tensor,)))
    spread = Spread.NONE

    def infer(self, site: Site, x: Value, frames: Value, longer: Value) -> Type:
        type_: Tensor = site.types["x"]
        strength = max(type_.strength, Strength.PARAM)
        return replace(type_, shape=(None, *type_.shape[1:]), frame_rate=None, strength=strength)

    def reference(
        self, run: Run, site: Site, x: np.ndarray, frames: np.ndarray, longer: np.ndarray
    ) -> np.ndarray:
        return x.take(np.arange(longer.shape[1]), axis=1, mode="clip")

    def expand(self, builder: Builder, site: Site, x: Any, frames: Complex, longer: Complex) -> Any:
        parts = (x,) if isinstance(x, Node) else x
        rows, count = builder.length(parts[0], 0), builder.length(frames.real, 0)
        wanted = 1 if rows == 1 or size.is_at_most_one(rows) else count
        builder.require(size.equal(rows, wanted), "a tensor of %ld rows meets %ld frames", rows, count)
        space = (builder.length(longer.real, 0), *parts[0].space[1:])
        indices = [builder.index(space, axis) for axis in range(len(space))]
        indices[0] = apply("min", indices[0], builder.extent(parts[0], 0) - 1)
        return tuple(builder.take(part, indices, "inside") for part in parts)
