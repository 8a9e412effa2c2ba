"""The ops of gradients. The stage `lower` does the differentiating."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from kairo_tool.api import (
    F64,
    STEPS,
    Attribute,
    Batch,
    Builder,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Space,
    Spread,
    Stream,
    Strength,
    Tensor,
    Type,
    Value,
    node,
    scenes,
    size,
    sizes_of,
    stop_gradient,
)


class Grad(Op):
    """The derivative of the real scalar `y` by the input, param or named value `x`, in the type of `x`."""

    name = "grad"
    qualified_name = scenes.GRAD
    signature = (Operand("y", (Scalar,), real=True), Operand("x", meets=False))
    meets, states_batch = False, True

    def unit(self, units: Any) -> None:
        return None

    def infer(self, site: Site, y: Value, x: Value) -> Type:
        if not x.type.element.dtype.is_float:
            raise Mismatch(f"there is no gradient by a value of the type {x.type}", "make it a float", "x")
        if x.constant is not None:
            raise Mismatch("there is no gradient by a constant", "name it with 'let' in the scene", "x")
        strength = Strength.ARRAY if x.type.rank else x.type.strength
        result = replace(x.type, strength=strength, spectrum=None)
        return replace(result, endless=False) if isinstance(result, Stream | Tensor) else result


class _Same(Op):
    """Its value is that of its first operand."""

    takes_frames = looks_up = True

    def infer(self, site: Site, x: Value, *others: Any) -> Type:
        return x.type

    def reference(self, run: Run | None, site: Site, x: np.ndarray, *others: Any) -> np.ndarray:
        return x

    def expand(self, builder: Builder, site: Site, x: Node, *others: Any) -> Node:
        return x


class StopGradient(_Same):
    """`x`, with the derivative 0."""

    name = "stop_gradient"
    qualified_name = scenes.STOP_GRADIENT
    signature = (Operand("x", precise=True),)
    foldable = True

    def expand(self, builder: Builder, site: Site, x: Node, *others: Any) -> Node:
        return stop_gradient(x)


class Named(_Same):
    """`x` under a name of its own, which `grad` can tell from others. A flow names it anew in each step."""

    name = None
    qualified_name = "kairo.named"
    signature = (
        Operand("x", precise=True),
        Operand("steps", (Scalar,), default=STEPS, variadic=True, internal=True),
    )

    def infer(self, site: Site, x: Value, *others: Any) -> Type:
        return replace(x.type, strength=max(x.type.strength, Strength.PARAM))


class Pairing(Op):
    """The sum of `y * cotangent`, whose gradient is a vector-Jacobian product. The `cotangent` is an input,
    and that of a scalar has one value. `output` is the name of `y`."""

    name = None
    qualified_name = scenes.PAIRING
    signature = (Operand("y"), Operand("cotangent", (Tensor,)), Attribute("output", str))
    meets, states_batch, spread = False, True, Spread.NONE

    def infer(self, site: Site, y: Value, cotangent: Value, output: str) -> Type:
        return Scalar(Element(F64))

    def expand(self, builder: Builder, site: Site, y: Any, cotangent: Any, output: str) -> Node:
        parts, given = ([x] if isinstance(x, Node) else list(x) for x in (y, cotangent))
        if is_reduced := site.types["y"].batch is not Batch.WHOLE:
            parts = [builder.regroup(part, reduced=True) for part in parts]
        parts = [builder.untimed(part) for part in parts]
        shape, own = sizes_of(parts[0].space) or (1,), sizes_of(given[0].space)
        spelled = f"({', '.join(['%ld'] * len(shape))})"
        fits = size.both(*map(size.equal, own, shape))
        builder.require(
            fits, f"the cotangent of '{output}' must have the shape {spelled}, not {spelled}", *shape, *own
        )
        products = (a * _with_sizes(b, shape).cast(a.dtype) for a, b in zip(parts, given, strict=True))
        total = builder.reduce(functools.reduce(Node.__add__, products), "sum").cast(F64)
        return builder.at_first_of_group(total) if is_reduced else total


def _with_sizes(x: Node, shape: Space) -> Node:
    """An input, with other names for its sizes, so that it is read where it lies."""
    return node(x.primitive, x.dtype, shape, *(_with_sizes(operand, shape) for operand in x.operands))


OPS = (Grad(), StopGradient(), Named(), Pairing())
