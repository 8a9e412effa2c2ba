"""What an op's reference is given, and how one use of the op calls it."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.ir.lifting import takes_only_streams
from kairo_tool.ir.op import Operand
from kairo_tool.ir.scenes import Call, Value
from kairo_tool.ir.space import Rate
from kairo_tool.ir.types import Tensor, Type, is_timed, stream_of


@dataclass(frozen=True)
class Run:
    """One evaluation of a scene; or inside a cycle of feedback, of one window of time."""

    scene_rate: int
    given_samples: int
    """The length of the call, at the scene's rate."""
    seconds: float
    """How long endless streams are made: past the end, since some ops look ahead."""
    instances: int
    params: Mapping[str, np.ndarray]
    """Each param's first value, by instance."""
    rounded: bool = False
    """Whether each op's result is rounded to its type, to see how much that alone changes."""
    group: int = 1
    """The length of the last batch axis. What is reduced over it is repeated along it."""
    window: range | None = None
    earlier: Mapping[Hashable, Any] = field(default_factory=dict)
    later: dict[Hashable, Any] = field(default_factory=dict)
    event_samples: tuple[int, ...] = ()
    smooth: bool = False
    """Whether differences are being taken, so that not even a cast may round."""

    def samples(self, rate: Rate) -> int:
        """The length of an endless stream."""
        return math.ceil(self.seconds * rate) if self.window is None else len(self.window)

    def length(self, rate: Rate) -> int:
        """What such a stream is cut to in the end."""
        return -(-self.given_samples * rate // self.scene_rate)

    def ended(self, array: np.ndarray, type_: Type) -> np.ndarray:
        """For an op that needs all of an operand: an endless stream is cut to that length."""
        stream = stream_of(type_)
        return array[:, : self.length(stream.sample_rate)] if stream and stream.endless else array

    def stretches(self, positions: np.ndarray, rate: Rate) -> np.ndarray:
        """How many events have happened by each of these positions."""
        moments = positions * self.scene_rate * rate.denominator // rate.numerator
        return np.asarray(np.searchsorted(self.event_samples, moments, side="right"))

    def recall(self, key: Hashable, default: Any) -> Any:
        """What `remember` was given in the window before. Ops with memory need both to be in a cycle."""
        return self.earlier.get(key, default)

    def remember(self, key: Hashable, state: Any) -> None:
        self.later[key] = state


def aligned(array: np.ndarray, type_: Type, to: Type) -> np.ndarray:
    """`array`, with axes of 1 where a value of the type `to` has more, so that NumPy broadcasts it."""
    own_rank = array.ndim - 1 - bool(type_.element.components)
    array = array.reshape(array.shape[:1] + (1,) * (to.rank - own_rank) + array.shape[1:])
    return array[..., None] if to.element.components and not type_.element.components else array


def applied(
    call: Call, run: Run, arrays: Mapping[Value, np.ndarray], unaligned: Mapping[Value, np.ndarray] = {}
) -> np.ndarray:
    """`unaligned` has the operands that the op takes at their own rate."""
    as_floats = (value for _, value, seen in call.uses() if seen.element != value.type.element)
    arrays = {**arrays, **{value: arrays[value].astype(float) for value in as_floats}}
    arguments = call.arguments_as(arrays.__getitem__)
    for position, parameter in enumerate(call.op.signature):
        if isinstance(parameter, Operand) and parameter.own_rate:
            arguments[position] = unaligned.get(call.arguments[position], arguments[position])
    for position, range_, subject in call.ranged():
        type_ = call.arguments[position].type
        if is_timed(type_):
            arguments[position] = range_.clamped(arguments[position], type_.working_dtype)
        elif value := range_.first_outside(arguments[position]):
            raise KairoError(range_.refusal(subject, value))
    if call.is_lifted:
        return _on_each_element(call, run, arguments)
    return np.asarray(call.op.reference(run, call.site, *arguments))


def _on_each_element(call: Call, run: Run, arguments: list[Any]) -> np.ndarray:
    """Each element of a sample is taken for an instance of its own."""
    rank, elements = call.type.rank - 1, {}
    for position, (parameter, value) in enumerate(zip(call.op.signature, call.arguments, strict=True)):
        if isinstance(value, Value):
            array = arguments[position]
            own = value.type.rank if takes_only_streams(parameter) and isinstance(value.type, Tensor) else 0
            if own and is_timed(value.type):
                array, own = np.moveaxis(array, 1, own), own - 1
            elements[position] = np.expand_dims(array, list(range(1, 1 + rank - own)))
    shape = np.broadcast_shapes(
        (run.instances, *[1] * rank), *(a.shape[: 1 + rank] for a in elements.values())
    )
    count = math.prod(shape)
    for position, array in elements.items():
        rest = array.shape[1 + rank :]
        arguments[position] = np.broadcast_to(array, shape + rest).reshape(count, *rest)
    result = np.asarray(call.op.reference(replace(run, instances=count), call.site, *arguments))
    return np.moveaxis(result.reshape(shape + result.shape[1:]), 1 + rank, 1)
