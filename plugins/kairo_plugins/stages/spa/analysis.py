"""One walk forwards for the zeros, and one backwards for what is needed. The rules are the ops' own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kairo_tool.api import CompileError, Sparsity, Tensor, Value, graph, masks, scenes


def analyse(scene: scenes.Scene) -> list[Value]:
    """Sets `sparsity` and `live` on the values of which something is known. Gives all values, in order."""
    values = list(graph.walk(scene.outputs.values(), lambda value: value.operands))
    if not any(isinstance(value.type, Tensor) for value in values):
        return values
    # A value that is 0 still has a gradient there.
    varied = {call.operands[1] for call in scene.calls_of(scenes.GRAD)}
    for value in values:
        zeros = _zeros(value) if _is_analysed(value) and value not in varied else None
        is_news = zeros is not None and (zeros.groups or not zeros.is_dense)
        value.sparsity = zeros if is_news else None
    live = {value: Sparsity.of(value.type) for value in scene.outputs.values()}
    for value in reversed(values):
        has_dead_lines = isinstance(value, scenes.Call) and not live[value].is_dense
        value.live = live[value] if has_dead_lines and isinstance(value.type, Tensor) else None
        for operand, needed in zip(value.operands, _needed(value), strict=True):
            lines = Sparsity.of(operand.type, needed.rows, needed.cols, needed.planes)
            live[operand] = _either(live[operand], lines) if operand in live else lines
    return values


def _is_analysed(value: Value) -> bool:
    """A literal 0 annihilates a tensor. What is computed of scalars keeps NumPy's meaning."""
    return isinstance(value.type, Tensor) or (value.constant is not None and not value.type.rank)


def _arguments(call: scenes.Call) -> list[Any]:
    zeros = dict(zip(call.operands, call.known.operands, strict=True))
    return call.arguments_as(zeros.__getitem__)


def _zeros(value: Value) -> Sparsity | None:
    if value.constant is not None:
        return Sparsity.of_values(value.constant, bool(value.type.element.components))
    if not isinstance(value, scenes.Call):
        return None
    op = value.op
    zeros = op.sparsity(value.site, *_arguments(value)) if op.sparsity else None
    if not isinstance(zeros, Sparsity | None):
        raise CompileError.at(value.place, f"the sparsity rule of {op.label} gives no Sparsity")
    if zeros is None and op.pointwise:
        zeros = _pointwise(value)
    return zeros and zeros.fitted(value.type)


def _pointwise(call: scenes.Call) -> Sparsity | None:
    """Where all variable operands are zero, the op gives what it makes of zeros and its constants."""
    variable = [operand.sparsity for operand in call.operands if operand.constant is None]
    if None in variable:
        return None
    # A comparison sees a constant as it is rounded.
    arrays = [operand.type.element for operand in call.operands if operand.constant is None]
    narrowest = min((e.dtype.numpy for e in arrays if e.dtype.is_float), default=np.dtype(float))

    def probe(operand: Value, rounded: bool) -> np.ndarray:
        element = operand.type.element
        if operand.constant is None:
            shape = (1, *[1] * operand.type.rank, *filter(None, [element.components]))
            return np.zeros(shape, np.result_type(element.numpy, np.int64))
        is_real = rounded and operand.constant.dtype.kind == "f"
        return (operand.constant.astype(narrowest).astype(float) if is_real else operand.constant)[None]

    with np.errstate(all="ignore"):
        exact, rounded = (
            call.op.reference(None, call.site, *call.arguments_as(lambda v: probe(v, r)))[0] != 0  # noqa: B023
            for r in (False, True)
        )
    zeros = Sparsity.of_values(exact | rounded, bool(call.type.element.components))
    for operand in variable:
        assert operand
        zeros |= operand
    return zeros


def _needed(value: Value) -> Sequence[Sparsity]:
    """Of each operand."""
    if isinstance(value, scenes.Call):
        op, site = value.op, value.site
        site.known = value.known
        if op.liveness and (stated := op.liveness(site, *_arguments(value))) is not None:
            return stated
        if op.pointwise:
            return [site.known.live] * len(value.operands)
    return [Sparsity((None, None))] * len(value.operands)


def _either(a: Sparsity, b: Sparsity) -> Sparsity:
    (m, n), either = a.shape, masks.either
    return Sparsity(
        a.shape, either(a.rows, b.rows, m), either(a.cols, b.cols, n), planes=a.planes | b.planes
    ).normalised()
