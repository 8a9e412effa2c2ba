"""Evaluates a scene with its ops' references, in double precision: what compiled code is held to."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kairo_tool import graph
from kairo_tool.errors import KairoError
from kairo_tool.ir import differences
from kairo_tool.ir.run import Run, aligned, applied
from kairo_tool.ir.scenes import (
    GRAD,
    STOP_GRADIENT,
    Call,
    Flow,
    Input,
    Param,
    Region,
    Result,
    Scene,
    Value,
)
from kairo_tool.ir.types import (
    Batch,
    Scalar,
    Stream,
    Tensor,
    Type,
    is_timed,
    shape_of,
    stream_of,
    to_be_extended,
)

MOST_PASSES = 33


def evaluate(
    scene: Scene,
    arguments: Mapping[str, Any],
    rounded: bool = False,
    nudges: Mapping[str, np.ndarray] = {},
    hold: differences.Hold = differences.as_it_is,
) -> dict[str, np.ndarray]:
    """The scene's outputs for the keywords of a call. `nudges` are added to them, in float64."""
    arrays = {value.name: _argument(value, arguments) for value in scene.arguments}
    arrays |= {name: arrays[name] + nudge for name, nudge in nudges.items()}
    own_axes = {a.name: a.type.rank + bool(a.type.element.components) for a in scene.arguments}
    batch = np.broadcast_shapes(
        *(array.shape[: array.ndim - own_axes[name]] for name, array in arrays.items())
    )
    for name, array in arrays.items():
        shape = array.shape[array.ndim - own_axes[name] :]
        arrays[name] = np.broadcast_to(array, batch + shape).reshape(math.prod(batch), *shape)

    lengths = [(arrays[v.name].shape[1], s.sample_rate) for v in scene.inputs if (s := stream_of(v.type))]
    samples = lengths[0][0] if lengths else arguments.get("samples", 0)
    seconds = max((length / float(rate) for length, rate in lengths), default=samples / scene.sample_rate)
    seconds += (ahead := sum(call.op.lookahead(call.site, *call.arguments) for call in _calls(scene)))
    timeline = [*scene.timeline, *arguments.get("events", ())]
    run = Run(scene.sample_rate, samples, seconds, math.prod(batch), arrays, rounded, math.prod(batch[-1:]))
    due = sorted((event for event in timeline if event[0] < samples), key=lambda event: event[0])
    run = replace(run, event_samples=tuple(event[0] for event in due), smooth=bool(nudges))
    for param in scene.params:
        taken = np.append(arrays[param.name], [event[2] for event in due if event[1] == param.name])
        if param.range and (outside := param.range.first_outside(taken)):
            raise KairoError(param.range.refusal(f"'{param.name}'", outside))
    while True:
        evaluator = _Evaluator(scene, run, due, hold)
        evaluator.values.update({value: arrays[value.name] for value in scene.inputs})
        with np.errstate(all="ignore"):
            evaluator.block(None)
        # How long a tail is shows only now, and generators must last for it.
        if evaluator.longest_tail() <= run.seconds - ahead:
            break
        run = replace(run, seconds=evaluator.longest_tail() + ahead + 1 / scene.sample_rate)

    outputs = {}
    for name, value in scene.outputs.items():
        array = run.ended(evaluator.values[value], value.type)
        if evaluator.varies(value):
            array = array[:, -1]
        array = np.broadcast_to(array, (math.prod(batch), *array.shape[1:])).reshape(batch + array.shape[1:])
        if batch and value.type.batch is not Batch.WHOLE:
            array = array.take([0] if value.type.batch is Batch.KEPT else 0, axis=len(batch) - 1)
        outputs[name] = array
    return outputs


def _argument(value: Input | Param, arguments: Mapping[str, Any]) -> np.ndarray:
    element = value.type.element
    given = np.asarray(arguments.get(value.name, getattr(value, "default", None)))
    if isinstance(value, Input):
        given = given.astype(element.numpy)
    return given.astype(complex if element.complex else float if element.dtype.is_float else np.int64)


def _calls(scene: Scene, scope: Region | None = None) -> Iterable[Call]:
    values = list(scene.values(scope))
    yield from (value for value in values if isinstance(value, Call))
    for region in dict.fromkeys(value.region for value in values if isinstance(value, Result)):
        yield from _calls(scene, region)


@dataclass
class _Evaluator:
    """A scalar that events change has an axis of its own, with an entry for each stretch between them."""

    scene: Scene
    run: Run
    events: list[tuple[Any, ...]]
    hold: differences.Hold
    work: differences.Work = field(default_factory=differences.Work)
    values: dict[Value, np.ndarray] = field(default_factory=dict)
    orders: dict[Region | None, list[list[Value]]] = field(default_factory=dict)
    widths: dict[Region, int] = field(default_factory=dict)
    sample_shapes: dict[Value, tuple[int, ...]] = field(default_factory=dict)
    """Of the streams of cycles, as far as they have shown."""
    running: np.ndarray = field(default_factory=lambda: np.ones(1, bool))
    """The instances that no `until` of the flows around has ended."""
    finds_shapes: bool = False
    """Whether a flow's step is being taken only to see what shapes its variables gain."""
    changing: set[Value] = field(default_factory=set)
    """The tensors and fields that events change. `values` has them as they are in the end."""

    def varies(self, value: Value) -> bool:
        return isinstance(value.type, Scalar) and self.values[value].ndim > 1 + bool(
            value.type.element.components
        )

    def longest_tail(self) -> float:
        """In seconds from the start; 0 if nothing endless could meet it."""
        streams = [(s, array.shape[1]) for v, array in self.values.items() if (s := stream_of(v.type))]
        tails = [length / float(t.sample_rate) for t, length in streams if t.has_tail and not t.endless]
        return max(tails, default=0) * any(type_.endless for type_, _ in streams)

    def block(self, scope: Region | None) -> None:
        """In a flow, it leaves the instances that have ended out of `running`."""
        if scope not in self.orders:
            self.orders[scope] = (
                scope.segments() if isinstance(scope, Flow) else [list(self.scene.values(scope))]
            )
        results: dict[Region, list[np.ndarray]] = {}
        ends = scope.ends if isinstance(scope, Flow) else []
        for values, end in itertools.zip_longest(self.orders[scope], ends):
            self._evaluate(values, results)
            if end:
                self.running = self.running & ~self._holds(end.condition)

    def _holds(self, condition: Value) -> np.ndarray:
        return np.asarray(
            (self.values[condition][:, -1] if self.varies(condition) else self.values[condition]) != 0
        )

    def _evaluate(self, values: Sequence[Value], results: dict[Region, list[np.ndarray]]) -> None:
        for value in values:
            if value.constant is not None:
                self.values[value] = value.constant[None]
            elif isinstance(value, Param):
                self.values[value] = self._param(value.name)
            elif isinstance(value, Call):
                self.values[value] = (
                    self._gradient(value) if value.op.qualified_name == GRAD else self._call(value)
                )
                self.work.count(self.values[value])
                if value.op.qualified_name == STOP_GRADIENT:
                    self.values[value] = self._held(value)
            elif isinstance(value, Result):
                if value.region not in results:
                    region = value.region
                    results[region] = (
                        self._flow(region) if isinstance(region, Flow) else self._feedback(region)
                    )
                self.values[value] = results[value.region][value.index]

    def _held(self, call: Call) -> np.ndarray:
        # How often a cycle is evaluated depends on its values.
        if self.run.window and self.hold is not differences.as_it_is:
            raise differences.NoReferenceError("differences cannot follow stop_gradient in a cycle")
        return self.hold(call, self.values[call])

    def _gradient(self, call: Call) -> np.ndarray:
        (y, x), run = call.operands, replace(self.run, rounded=False, smooth=True)
        if self.finds_shapes:
            return np.zeros_like(self.values[x])
        scopes = {None, *y.regions}
        # Ops may also read a param by its name.
        changed = dict.fromkeys([x])
        for value in graph.walk([y], lambda value: value.operands):
            reads = isinstance(x, Param) and isinstance(value, Call | Result)
            if reads or not changed.keys().isdisjoint(value.operands):
                changed[value] = None
        between = [value for value in changed if value is not x and value.scope in scopes]
        held, whole = differences.Held(self.hold), self.values[x]
        at = self.run.ended(whole, x.type)
        at = np.broadcast_to(at, (run.instances, *at.shape[1:]))

        def result(given: np.ndarray, hold: differences.Hold) -> np.ndarray:
            if at.shape[1:] != whole.shape[1:]:
                rest = whole[:, at.shape[1] :]
                given = np.concatenate([given, np.broadcast_to(rest, (len(given), *rest.shape[1:]))], axis=1)
            params = {**run.params, x.name: given} if isinstance(x, Param) else run.params
            other = replace(self, run=replace(run, params=params), values=self.values | {x: given}, hold=hold)
            other._evaluate(between, {})
            return other.values[y]

        if y.type.batch is not Batch.WHOLE or self.varies(y) or self.varies(x) or x in self.changing:
            raise differences.NoReferenceError(
                "differences cannot follow a reduction over the batch, or events"
            )
        result(at, held.record)
        return differences.gradient(
            lambda given: result(given, held.replay()), at, self.work, self.run.rounded
        )

    def _param(self, name: str) -> np.ndarray:
        first = self.run.params[name]
        if not any(event[1] == name for event in self.events):
            return first
        stretches = np.repeat(first[:, None], 1 + len(self.events), axis=1)
        for k, (_, target, value, *instance) in enumerate(self.events):
            if target == name:
                stretches[instance[0] if instance else slice(None), k + 1 :] = value
        return stretches

    def _lacks_shape(self, value: Value) -> bool:
        rank = 0 if isinstance(value.type, Stream) or not value.scope else value.type.rank
        return rank > 0 and self.values[value].shape[1 : 1 + rank] == (1,) * rank

    def _call(self, call: Call) -> np.ndarray:
        if self.finds_shapes and not call.op.pointwise and any(map(self._lacks_shape, call.operands)):
            return self._stand_in(call.type)
        operands, meeting = call.operands, call.meeting
        arrays = dict(zip(meeting, self._operands(meeting, call.site.result), strict=True))
        for operand in (operand for operand in operands if operand not in arrays):
            is_table = call.op.looks_up and is_timed(operand.type)
            arrays[operand] = self._operands((operand,), operand.type if is_table else call.site.result)[0]
        if not is_timed(call.type):
            arrays = {value: self.run.ended(array, value.type) for value, array in arrays.items()}
        try:
            result = self._applied(call, arrays)
        except KairoError:
            if not self.running.any():
                return self._stand_in(call.type)
            # An instance that has ended refuses nothing.
            like = np.where(self.running, np.arange(len(self.running)), self.running.argmax())
            result = self._applied(
                call, {v: a[like] if len(a) == len(like) else a for v, a in arrays.items()}
            )
        if self.events and call.type.rank and not any(is_timed(value.type) for value in (call, *operands)):
            self.changing.update([call] * any(v in self.changing or self.varies(v) for v in operands))
        if self.run.rounded and call.type.working_dtype is call.type.element.dtype:
            # A generator's error has a bias, which an oscillator that it modulates adds up.
            bias = np.finfo(np.float32).eps.item() if call.op.generates else 0
            return np.asarray((result * (1 + bias)).astype(call.type.element.numpy), result.dtype)
        return result

    def _stand_in(self, type_: Type) -> np.ndarray:
        length = self.run.samples(type_.sample_rate) if isinstance(type_, Stream) else 1
        components = filter(None, [type_.element.components])
        return np.zeros((1, *[length] * type_.rank, *components), type_.element.numpy)

    def _applied(self, call: Call, arrays: dict[Value, np.ndarray]) -> np.ndarray:
        if not self.events or self.changing.isdisjoint(arrays):
            return applied(call, self.run, arrays, self.values)
        return self._with_changing_arrays(call, arrays)

    def _with_changing_arrays(self, call: Call, arrays: dict[Value, np.ndarray]) -> np.ndarray:
        """A scalar, or a stream that comes of a stream, sees a tensor of params as that is at each time."""
        if isinstance(call.type, Scalar) and not any(is_timed(value.type) for value in call.operands):
            stages = ({v: self._during(v, k) for v in arrays} for k in range(1 + len(self.events)))
            return np.stack([applied(call, self.run, each) for each in stages], axis=1)
        stream = stream_of(call.type)
        sources = [
            v for v in arrays if (s := stream_of(v.type)) and stream and s.sample_rate == stream.sample_rate
        ]
        if not stream or stream.domain != "time" or not sources:
            return applied(call, self.run, arrays)
        source = sources[0]
        offset, length = self.run.window.start if self.run.window else 0, arrays[source].shape[1]
        stretches = self.run.stretches(offset + np.arange(max(length, 1)), stream.sample_rate)
        bounds, parts, memory = [0, *np.flatnonzero(np.diff(stretches)) + 1, length], [], self.run.earlier
        for start, stop in itertools.pairwise(bounds):
            given = {
                v: a[:, start:stop] if is_timed(v.type) or self.varies(v) else a for v, a in arrays.items()
            }
            given |= {v: self._during(v, stretches[start]) for v in arrays if v in self.changing}
            run = replace(self.run, window=range(offset + start, offset + stop), earlier=memory, later={})
            parts.append(applied(call, run, given)[:, : stop - start if stop < length else None])
            memory = {**memory, **run.later}
            self.run.later.update(run.later)
        return np.concatenate(parts, axis=1)

    def _during(self, value: Value, stretch: int) -> np.ndarray:
        """Of a value that has no time."""
        if isinstance(value, Call) and value in self.changing:
            return applied(value, self.run, {v: self._during(v, stretch) for v in value.operands})
        return self.values[value][:, stretch] if self.varies(value) else self.values[value]

    def _extended(self, meeting: Sequence[Value]) -> list[np.ndarray]:
        arrays, chosen = [self.values[value] for value in meeting], to_be_extended([v.type for v in meeting])
        longest = max((arrays[k].shape[1] for k in chosen), default=0)
        for k in chosen:
            padding = [(0, 0), (0, longest - arrays[k].shape[1])] + [(0, 0)] * (arrays[k].ndim - 2)
            arrays[k] = np.pad(arrays[k], padding)
        return arrays

    def _operands(self, operands: tuple[Value, ...], result: Type) -> list[np.ndarray]:
        """Streams are cut to one length, and scalars that vary take the result's time axis."""
        arrays = self._extended(operands)
        if isinstance(result, Scalar):
            if not any(map(self.varies, operands)):
                return arrays
            return [a if self.varies(v) else a[:, None] for v, a in zip(operands, arrays, strict=True)]
        pairs, stream = list(zip(operands, arrays, strict=True)), stream_of(result)
        timed = {v: a.shape[1] for v, a in pairs if self._keeps_time(v, a, result)}
        if not stream or stream.spectrum or not (timed or stream is result):
            return [a[:, -1] if self.varies(v) else a for v, a in pairs]
        spans = (a.shape[1] for v, a in pairs if v.type.rank == result.rank > 1 and not is_timed(v.type))
        length = min(timed.values(), default=self.run.samples(stream.sample_rate))
        if all(isinstance(value.type, Tensor) and value.type.endless for value in timed):
            length = next((n for n in spans if n != 1 and not stream.endless), length)
        start = self.run.window.start if self.run.window else 0
        stretch = self.run.stretches(start + np.arange(length if self.events else 0), stream.sample_rate)
        stretch = stretch.reshape(-1, *[1] * (result.rank - 1))
        return [a[:, stretch] if self.varies(v) else a[:, :length] if v in timed else a for v, a in pairs]

    def _keeps_time(self, operand: Value, array: np.ndarray, result: Type) -> bool:
        if isinstance(operand.type, Stream) and isinstance(result, Stream):
            return True
        own, stream = stream_of(operand.type), stream_of(result)
        stands_in = self.finds_shapes and array.shape[1:2] == (1,)
        return bool(own and stream and own.sample_rate == stream.sample_rate and not stands_in)

    def _widened(self, value: Value, to: Type) -> np.ndarray:
        array = aligned(self._operands((value,), to)[0], value.type, to)
        array = array.astype(complex if to.element.complex else float if to.element.dtype.is_float else int)
        stream = stream_of(to)
        if stream and not (to.spectrum or is_timed(value.type)) and (stream is to or stream.endless):
            length = self.run.samples(stream.sample_rate)
            return np.broadcast_to(array, (len(array), length, *array.shape[2:]))
        return array

    def _flow(self, flow: Flow) -> list[np.ndarray]:
        def as_carried(values: tuple[Value, ...]) -> list[np.ndarray]:
            return [self._widened(v, variable.type) for v, variable in zip(values, flow.carried, strict=True)]

        def advance(step: int, current: list[np.ndarray]) -> list[np.ndarray]:
            self.values.update(zip((flow.step, *flow.carried), (np.array([step]), *current), strict=True))
            was_running = self.running
            self.block(flow)
            following = as_carried(flow.following)
            for end in reversed(flow.ends):
                following = _where(self._holds(end.condition), as_carried(end.values), following)
            return _where(was_running, following, current) if flow.ends else following

        # A variable that starts as a scalar has, from the start, the shape that the steps give it.
        current, running = as_carried(flow.initial), self.running
        if any(
            value.type != variable.type for value, variable in zip(flow.initial, flow.carried, strict=True)
        ):
            outer, self.finds_shapes = self.finds_shapes, True
            starts, current = current, list(map(_without_length, current, flow.initial, flow.carried))
            for _ in flow.carried:
                current = list(map(_stretched, starts, advance(0, current), flow.carried))
            self.finds_shapes, self.running = outer, running
        if flow.records:
            advance(0, current)  # for the shapes, in case no step is kept
        kept = [[self._recordable(record.value)[:, :0]] for record in flow.records]
        for step in range(int(self.values[flow.steps].flat[-1])):
            if flow.ends and not self.running.any():
                break
            current = advance(step, current)
            for record, frames in zip(flow.records, kept, strict=True):
                if (step + 1) % self.values[record.every].flat[-1] == 0:
                    frames.append(self._recordable(record.value))
        self.running = running
        return [*current, *(np.concatenate(frames, axis=1) for frames in kept)]

    def _recordable(self, value: Value) -> np.ndarray:
        array = self.run.ended(self.values[value], value.type)
        array = array[:, -1] if self.varies(value) else array
        return np.broadcast_to(array, (self.run.instances, *array.shape[1:]))[:, None]

    def _feedback(self, region: Region) -> list[np.ndarray]:
        """Window by window. Within one, the cycle is evaluated until nothing changes, which takes
        a pass for each time that it goes round; if that takes too many, the window is made shorter."""
        rate = next(stream.sample_rate for value in region.carried if (stream := stream_of(value.type)))
        captured = dict(zip(region.captured(), self._extended(region.captured()), strict=True))
        streams = [value for value in captured if is_timed(value.type)]
        length = min((captured[value].shape[1] for value in streams), default=self.run.samples(rate))
        offset = self.run.window.start if self.run.window else 0

        memory, start, parts = self.run.earlier, 0, list[list[np.ndarray]]()
        while start < length or not parts:
            width = self.widths.setdefault(region, max(length, 1))
            stop = min(start + width, length)
            values = self.values | captured | {value: captured[value][:, start:stop] for value in streams}
            run = replace(self.run, window=range(offset + start, offset + stop), earlier=memory, later={})
            if (settled := replace(self, run=run, values=values)._settled(region)) is not None:
                memory, start = {**memory, **run.later}, stop
                parts.append(settled)
            elif stop - start > 1:
                self.widths[region] = max((stop - start) // 4, 1)
            else:
                raise KairoError("the reference of this cycle does not settle")
        self.run.later.update(
            {key: state for key, state in memory.items() if self.run.earlier.get(key) is not state}
        )
        return [np.concatenate(windows, axis=1) for windows in zip(*parts, strict=True)]

    def _settled(self, region: Region) -> list[np.ndarray] | None:
        def blank(variable: Value) -> np.ndarray:
            element, fixed = (
                variable.type.element,
                (n if isinstance(n, int) else 1 for n in shape_of(variable.type)),
            )
            shape = self.sample_shapes.get(variable, (*fixed, *filter(None, [element.components]))[1:])
            return np.zeros(
                (self.run.instances, self.run.samples(0), *shape), np.result_type(element.numpy, int)
            )

        current = list(map(blank, region.carried))
        for _ in range(MOST_PASSES * len(current)):
            self.values.update(zip(region.carried, current, strict=True))
            self.block(region)
            pairs = zip(region.following, region.carried, strict=True)
            previous, current = current, [self._widened(value, own.type) + blank(own) for value, own in pairs]
            self.sample_shapes.update(
                zip(region.carried, (array.shape[2:] for array in current), strict=True)
            )
            if all(np.array_equal(a, b, equal_nan=True) for a, b in zip(previous, current, strict=True)):
                return current
        return None


def _where(flags: np.ndarray, chosen: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> list[np.ndarray]:
    """By instance."""

    def either(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.ndim != b.ndim:  # events change only one of two scalars
            a, b = (a[:, None], b) if a.ndim < b.ndim else (a, b[:, None])
        elif a.ndim > 1:
            b = b[:, : a.shape[1]]
        return np.where(flags.reshape(-1, *[1] * (a.ndim - 1)), a, b)

    return [either(a, b) for a, b in zip(chosen, others, strict=True)]


def _without_length(array: np.ndarray, start: Value, variable: Value) -> np.ndarray:
    """The longest stream sets the length where one has a tail, and a number must not be that."""
    has_tail = isinstance(variable.type, Stream) and variable.type.has_tail
    return array[:, :1] if has_tail and not isinstance(start.type, Stream) else array


def _stretched(array: np.ndarray, like: np.ndarray, variable: Value) -> np.ndarray:
    if isinstance(variable.type, Stream):
        array = array.take(np.arange(like.shape[1]), axis=1, mode="clip")
    return np.asarray(array + np.zeros_like(like))
