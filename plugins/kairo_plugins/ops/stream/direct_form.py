"""The dialect's filter over buffers, whose coefficients may be given at run time."""

import functools
from typing import Any

import numpy as np

from kairo_tool.api import (
    F64,
    Attribute,
    Builder,
    Clock,
    Mismatch,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Site,
    Stream,
    Tensor,
    Type,
    Value,
    broadcast,
    clock_of,
    constant,
    mul_add,
    select,
    size,
)

HIGHEST_ORDER = 64


class DirectForm(Op):
    """A filter in transposed direct form II, computed in f64. `coefficients` holds `b`; for "iir", `b` and
    then `a`, whose leading 1 may be left out. `state` is where it starts, as `zi` of `lfilter`, and is not
    written to. A "fir" of no stated `order` takes any number of taps, and needs the whole signal."""

    name = None
    qualified_name = "kairo.stream.direct_form"
    signature = (
        Operand("x", (Stream,)),
        Operand("coefficients", (Tensor,), real=True),
        Operand("state", (Tensor,), default=None, real=True),
        Attribute("type", str, default="fir", choices=("fir", "iir")),
        Attribute("order", int, default=None),
    )

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        coefficients = given.get("coefficients")
        type_ = coefficients.type if isinstance(coefficients, Value) else None
        shape = list(type_.shape) if isinstance(type_, Tensor) else []
        if len(shape) == 1 and isinstance(shape[0], int):
            return self, {"order": (shape[0] - 1) // (2 if given.get("type") == "iir" else 1)} | given
        return self, given

    def infer(
        self, site: Site, x: Value, coefficients: Value, state: Value | None, kind: str, order: int | None
    ) -> Type:
        if coefficients.type.rank != 1 or (state and state.type.rank != 1):
            raise Mismatch("the coefficients and the state of a filter have one axis")
        if kind == "iir" and (order is None or order > HIGHEST_ORDER):
            raise Mismatch(
                f"an 'iir' filter over buffers needs an 'order', of {HIGHEST_ORDER} at most (the limit)"
            )
        if order is not None and order < 0:
            raise Mismatch(f"the order of a filter cannot be {order}")
        return x.type

    def reference(
        self,
        run: Run,
        site: Site,
        x: np.ndarray,
        coefficients: np.ndarray,
        state: np.ndarray | None,
        kind: str,
        order: int | None,
    ) -> np.ndarray:
        from scipy import signal  # slow to import, and only references need it

        taps = coefficients.shape[1] if kind == "fir" or order is None else order + 1
        start = np.zeros((1, 0)) if state is None else state[:, : taps - 1]
        results = []
        for k in range(max(len(x), len(coefficients), len(start))):
            own, row, zi = (array[k % len(array)] for array in (x, coefficients, start))
            b, a = row[:taps], row[taps:] if len(row) == 2 * taps else np.r_[1, row[taps:]]
            driven = signal.lfilter(b / a[0], [1, 0], own, axis=0)
            driven.T[..., : len(zi)] += zi[: len(own)]
            results.append(signal.lfilter([1], np.r_[a / a[0], 0], driven, axis=0))
        return np.array(results)

    def expand(
        self,
        builder: Builder,
        site: Site,
        x: Node,
        coefficients: Node,
        state: Node | None,
        kind: str,
        order: int | None,
    ) -> Node:
        count = builder.extent(coefficients, 0)
        if order is None or order > HIGHEST_ORDER:
            return (_any_length(builder, x, coefficients) + _start(builder, x, state, count - 1)).cast(
                x.dtype
            )

        def entry(position: int | Node) -> Node:
            return builder.entry(coefficients, position).cast(F64)

        given, wanted = builder.length(coefficients, 0), order + 1 if kind == "fir" else 2 * order + 1
        fits = size.both(size.less(wanted - 1, given), size.less(given, wanted + 1 + (kind == "iir")))
        builder.require(
            fits, f"a '{kind}' filter of order {order} needs {wanted} coefficients, not %ld", given
        )
        a0 = select(count > wanted, entry(order + 1), 1)

        def weighted(total: Node, stream: Node, delay: int, weight: Node) -> Node:
            return mul_add(builder.delay(stream, delay).cast(F64), weight / a0, total)

        start = broadcast(_start(builder, x, state, order), x.space)
        driven = functools.reduce(lambda total, k: weighted(total, x, k, entry(k)), range(order + 1), start)
        if kind == "fir":
            return driven.cast(x.dtype)
        y = builder.feedback(F64, x.space)
        delays = range(order, 0, -1)
        builder.update(
            y,
            functools.reduce(
                lambda total, k: weighted(total, y, k, -entry(count - order - 1 + k)), delays, driven
            ),
        )
        return y.cast(x.dtype)


def _start(builder: Builder, x: Node, state: Node | None, order: Node | int) -> Node:
    """The state is what the samples before the first would have added to the first `order` sums."""
    if state is None:
        return constant(0, F64)
    position = builder.index(x.space, 0)
    return builder.take(state, [select(position < order, position, -1)]).cast(F64)


def _any_length(builder: Builder, x: Node, taps: Node) -> Node:
    clock, length = clock_of(x.space), builder.length(x, 0)
    assert clock
    space = (builder.length(taps, 0), length)
    tap, position = (builder.index(space, axis) for axis in (0, 1))
    products = builder.take(taps, [tap], "inside").cast(F64) * builder.take(x, [position - tap]).cast(F64)
    return broadcast(builder.reduce(products, "sum", axis=0), (Clock(clock.rate, length, Pace.WHOLE),))
