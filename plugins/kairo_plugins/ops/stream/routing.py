"""Ops that only pass a stream on."""

import math

import numpy as np

from kairo_plugins.ops.stream.generator import control
from kairo_tool.api import (
    Builder,
    Node,
    Op,
    Operand,
    Run,
    Site,
    Spread,
    Stream,
    Type,
    Value,
    Vector,
    aligned,
    apply,
    common_type,
    declared,
)


class Pan(Op):
    """A stereo vector of constant power: `pos` goes from -1, left, to 1, right."""

    name = "pan"
    qualified_name = "kairo.stream.pan"
    signature = (Operand("x", (Stream,), real=True), control("pos", default=0))
    spread = Spread.NONE

    def infer(self, site: Site, x: Value, pos: Value) -> Type:
        mono = common_type([x.type, pos.type])
        return mono.of(declared.vector(mono.element.dtype, 2))

    def reference(self, run: Run, site: Site, x: np.ndarray, pos: np.ndarray) -> np.ndarray:
        angle = (aligned(pos, site.types["pos"], site.types["x"]) + 1) * math.pi / 4
        return np.stack([x * np.cos(angle), x * np.sin(angle)], axis=-1)

    def expand(self, builder: Builder, site: Site, x: Node, pos: Node) -> Vector:
        dtype = site.result.working_dtype
        pos = pos.cast(dtype if pos.space else site.types["pos"].of(site.result.element).working_dtype)
        # Two sines, so that either side is exactly silent at the other's end.
        gains = (apply("sin", (1 + side * pos) * (math.pi / 4)) for side in (-1, 1))
        return Vector(x.cast(dtype) * gain.cast(dtype) for gain in gains)


class Sample(Op):
    """The stream's value at the current time. Dialect IR may type it, and what is made of it, as a scalar."""

    name = None
    qualified_name = "kairo.stream.sample"
    signature = (Operand("x", (Stream,)),)
    samples = True

    def infer(self, site: Site, x: Value) -> Type:
        return x.type

    def reference(self, run: Run, site: Site, x: np.ndarray) -> np.ndarray:
        return x

    def expand(self, builder: Builder, site: Site, x: Node) -> Node:
        return x
