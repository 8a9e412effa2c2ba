"""Filters whose coefficients a call gives, and convolution."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_plugins.ops.stream import sections
from kairo_tool.api import (
    F64,
    Builder,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Stream,
    Tape,
    Tensor,
    Type,
    Value,
    common_type,
    constant,
    mul_add,
    select,
    shape_of,
    size,
    with_pullback,
)

HIGHEST_ORDER, HIGHEST_UNSTATED_ORDER = 64, 16
MOST_SECTIONS, MOST_UNSTATED_SECTIONS = 32, 8
"""Where the type does not state the size, the filter is built for the most, and costs as much."""
_MOST_DIRECT_TAPS = 256
"""Up to here a NaN reaches no further than the taps."""


def _check_list(value: Value, name: str, op: str) -> None:
    if value.type.rank > 1 or 0 in shape_of(value.type):
        raise Mismatch(
            f"'{name}' of {op} must be a list of one number or more, not a {value.type}", argument=name
        )


def _bounded(builder: Builder, array: Node, what: str, stated: int, unstated: int) -> int:
    """How many positions of its first axis the filter is built for."""
    length = builder.length(array, 0)
    most, hint = (
        (stated, "") if isinstance(length, int) else (unstated, f", or {stated} if its type states that")
    )
    fits = size.both(size.less(0, length), size.less(length, most + 1))
    builder.require(fits, f"{what} may be from 1 to {most} long{hint}, not %ld", length)
    return length if isinstance(length, int) else most


def fir(builder: Builder, x: Node, taps: Node) -> Node:
    if not taps.space:
        return x * taps.cast(x.dtype)
    if (values := builder.table_values(taps)) is not None:
        return sections.fir(builder, x, values.astype(float))
    count = builder.length(taps, 0)
    if isinstance(count, int) and count <= 2 * sections.MOST_UNROLLED_TAPS:
        first, *others = (builder.entry(taps, k).cast(x.dtype) for k in range(count))
        terms = enumerate(others, start=1)
        return functools.reduce(
            lambda total, t: mul_add(builder.delay(x, t[0]), t[1], total), terms, x * first
        )
    builder.require(size.less(0, count), "a filter or a response needs one tap or more")
    return builder.convolution(x, taps.cast(x.dtype))


def _transposed(builder: Builder, x: Node, b: Sequence[Node], a: Sequence[Node]) -> Node:
    """`lfilter`'s own form, in f64, for equally long `b` and `a`. A second state is kept as its sum with the
    first, as in a constant section, which is why only those can be joined."""
    b, a, order = [c / a[0] for c in b], [c / a[0] for c in a], len(a) - 1
    states = builder.states(order, F64, x.space, joinable=order <= 2)
    drives = [b[k] - b[0] * a[k] for k in range(1, order + 1)]
    if order == 2:
        first, both = states
        builder.update(first, mul_add(first, -a[1] - 1, mul_add(x, drives[0], both)))
        builder.update(both, mul_add(first, -a[1] - 1 - a[2], mul_add(x, drives[0] + drives[1], both)))
    else:
        for k, (state, drive) in enumerate(zip(states, drives, strict=True), start=1):
            driven = mul_add(x, drive, states[k]) if k < order else x * drive
            builder.update(state, mul_add(states[0], -a[k], driven))
    return with_pullback(mul_add(x, b[0], states[0]), [x, *b, *a[1:]], _pullback)


def _pullback(tape: Tape, cotangent: Node, y: Node, x: Node, *coefficients: Node) -> list[Node]:
    """All gradients come of the cotangent's way back through the poles, so no state has to be stored."""
    builder, order = tape.builder, len(coefficients) // 2
    b, a = coefficients[: order + 1], coefficients[order + 1 :]
    through_poles = functools.cache(lambda term: _with_its_past(builder, term, a))
    w = tape.backwards(cotangent, lambda term: through_poles(term)[0])
    return [
        tape.backwards(cotangent, lambda term: _dot(b, through_poles(term))),
        *(tape.scaled(w, builder.delay(x, k)) for k in range(order + 1)),
        *(-tape.scaled(w, builder.delay(y, k + 1)) for k in range(order)),
    ]


def _with_its_past(builder: Builder, x: Node, a: Sequence[Node]) -> list[Node]:
    """`x` through the poles, now and at each delay. So that a section can be joined, its second state is
    the step that led to the first."""
    states = builder.states(len(a), F64, x.space, joinable=len(a) <= 2)
    if len(a) == 2:
        last, step = states
        builder.update(step, following := mul_add(last, -1 - a[0] - a[1], mul_add(step, a[1], x)))
        builder.update(last, now := last + following)
        return [now, last, last - step]
    taps = [x - _dot(a, states), *states]
    for state, tap in zip(states, taps, strict=False):
        builder.update(state, tap)
    return taps


def _dot(weights: Sequence[Node], values: Sequence[Node]) -> Node:
    terms = (value * weight for weight, value in zip(weights, values, strict=True) if weight.value != 0)
    return functools.reduce(Node.__add__, terms)


def _convolved(run: Run, key: Any, x: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """With the tail, and going on from the last window. Taps may be vectors."""
    from scipy import signal  # slow to import, and only references need it

    earlier = run.recall(key, x[:, :0])
    line = np.concatenate([earlier, x], axis=1)
    run.remember(key, line[:, max(line.shape[1] - taps.shape[1], 0) :])
    rank = max(x.ndim, taps.ndim)
    line, taps = (np.expand_dims(a, tuple(range(a.ndim, rank))) for a in (line, taps))
    if not line.size:
        return np.zeros((max(len(line), len(taps)), 0, *np.broadcast_shapes(line.shape[2:], taps.shape[2:])))
    convolve = (
        _directly if taps.shape[1] <= _MOST_DIRECT_TAPS else functools.partial(signal.fftconvolve, axes=1)
    )
    return np.asarray(convolve(line, taps))[:, earlier.shape[1] :]


def _directly(x: np.ndarray, taps: np.ndarray) -> np.ndarray:
    total = np.zeros_like(x[:, :1] * taps[:, :1]).repeat(x.shape[1] + taps.shape[1] - 1, axis=1)
    for k in range(taps.shape[1]):
        total[:, k : k + x.shape[1]] += taps[:, k : k + 1] * x
    return np.asarray(total)


def _recursive(run: Run, key: Any, x: np.ndarray, b: np.ndarray, a: np.ndarray) -> np.ndarray:
    if not a[:, 0].all():
        raise Mismatch("the leading coefficient of a filter's denominator cannot be 0")
    rows = range(max(len(x), len(b), len(a)))
    own = ((b[k % len(b)], a[k % len(a)], x[k % len(x)][None]) for k in rows)
    return np.concatenate([lfilter(run, (key, k), *arguments) for k, arguments in enumerate(own)])


def lfilter(run: Run, key: Any, b: np.ndarray, a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """SciPy's, along time, going on from where the last window left off."""
    from scipy import signal  # slow to import, and only references need it

    order = max(len(a), len(b), 2) - 1
    state = np.broadcast_to(run.recall(key, 0.0), (len(x), order, *x.shape[2:]))
    if not x.size:
        return x
    y, state = signal.lfilter(b, np.pad(a, (0, max(2 - len(a), 0))), x, axis=1, zi=state)
    run.remember(key, state)
    return np.asarray(y)


class RuntimeFilter(Op):
    """`filter`, with `b` or `a` given at run time: the zeros, and then the poles."""

    name = None
    label = "filter"
    qualified_name = "kairo.stream.given_filter"
    signature = (
        Operand("x", (Stream,)),
        Operand("b", (Scalar, Tensor), real=True, precise=True),
        Operand("a", (Scalar, Tensor), default=1, real=True, precise=True),
    )

    def infer(self, site: Site, x: Value, b: Value, a: Value) -> Type:
        _check_list(b, "b", "filter")
        _check_list(a, "a", "filter")
        return x.type

    def reference(self, run: Run, site: Site, x: np.ndarray, b: np.ndarray, a: np.ndarray) -> np.ndarray:
        b, a = (
            c if site.types[name].rank else c.reshape(len(c), -1)[:, -1:] for name, c in (("b", b), ("a", a))
        )
        return _recursive(run, site, _convolved(run, site, x, b)[:, : x.shape[1]], np.ones((1, 1)), a)

    def expand(self, builder: Builder, site: Site, x: Node, b: Node, a: Node) -> Node:
        leading = builder.entry(a, 0) if a.space else a
        builder.refuse(leading.equal(0), "the first of 'a' of filter cannot be 0")
        if a.space in ((), (1,)):
            return fir(builder, x, b) / leading.cast(x.dtype)
        count = _bounded(builder, a, "'a' of filter", HIGHEST_ORDER + 1, HIGHEST_UNSTATED_ORDER + 1)
        poles = [builder.entry(a, k).cast(F64) for k in range(count)]
        zeros = [constant(k == 0, F64) for k in range(count)]
        return _transposed(builder, fir(builder, x.cast(F64), b), zeros, poles).cast(x.dtype)


class RuntimeSections(Op):
    """`sosfilt`, with `sos` given at run time."""

    name = None
    label = "sosfilt"
    qualified_name = "kairo.stream.given_sections"
    signature = (Operand("x", (Stream,)), Operand("sos", (Tensor,), real=True))

    def infer(self, site: Site, x: Value, sos: Value) -> Type:
        width = shape_of(sos.type)[-1]
        if sos.type.rank > 2 or (isinstance(width, int) and width != 6):
            raise Mismatch(f"'sos' must have rows of 6 coefficients, but is a {sos.type}", argument="sos")
        return x.type

    def reference(self, run: Run, site: Site, x: np.ndarray, sos: np.ndarray) -> np.ndarray:
        for number, rows in enumerate(sos.reshape(len(sos), -1, 6).swapaxes(0, 1)):
            x = _recursive(run, (site, number), x, rows[:, :3], rows[:, 3:])
        return x

    def expand(self, builder: Builder, site: Site, x: Node, sos: Node) -> Node:
        width, is_one = builder.length(sos, -1), len(sos.space) == 1
        builder.require(size.equal(width, 6), "'sos' must have rows of 6 coefficients, not %ld", width)
        y = sections.widened(x)
        for k in range(
            1 if is_one else _bounded(builder, sos, "'sos'", MOST_SECTIONS, MOST_UNSTATED_SECTIONS)
        ):
            row = [builder.entry(sos, *[k] * (not is_one), j).cast(F64) for j in range(6)]
            if not is_one:
                # A section that is not given passes its input on.
                row = [select(builder.extent(sos, 0) > k, c, int(j % 3 == 0)) for j, c in enumerate(row)]
            builder.refuse(row[3].equal(0), f"a0, the fourth coefficient in row {k} of 'sos', cannot be 0")
            y = _transposed(builder, y, row[:3], row[3:])
        return y.cast(x.dtype)


class Convolve(Op):
    """`scipy.signal.convolve(x, h)`, tail included, with no latency; `flush` hands the tail over. A stream
    that meets the result is extended with zeros. An `h` that is a stream is needed whole."""

    name = "convolve"
    qualified_name = "kairo.stream.convolve"
    signature = (Operand("x", (Stream,)), Operand("h", (Tensor, Stream)))
    meets = False

    def infer(self, site: Site, x: Value, h: Value) -> Type:
        _check_list(h, "h", "convolve")
        if h.type.element.complex:
            raise Mismatch("'h' of convolve cannot be complex", "convolve with each of its parts", "h")
        result = common_type([x.type, Scalar(h.type.element, strength=h.type.strength)])
        assert isinstance(result, Stream)
        return replace(result, endless=False, has_tail=True, spectrum=None)

    def reference(self, run: Run, site: Site, x: np.ndarray, h: np.ndarray) -> np.ndarray:
        x = x if run.window else run.ended(x, site.types["x"])
        return _convolved(run, site, x, run.ended(h, site.types["h"]))

    def expand(self, builder: Builder, site: Site, x: Node, h: Node) -> Node:
        length, taps = builder.length(x, 0), builder.length(h, 0)
        total = size.select(length, size.add(length, size.add(taps, -1)), 0)
        return fir(builder, builder.extended(x.cast(site.result.working_dtype), total), builder.untimed(h))
