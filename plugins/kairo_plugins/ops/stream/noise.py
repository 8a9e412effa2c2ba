"""Random values as a hash of seed, instance and position: no state, and the same bits everywhere."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kairo_plugins.ops.stream.generator import Generator
from kairo_tool.api import (
    F32,
    I32,
    I64,
    STEPS,
    UNIQUE,
    Attribute,
    Builder,
    Element,
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Stream,
    Tensor,
    Type,
    Value,
    apply,
    broadcast,
    constant,
    sizes_in,
    stated_sizes,
)

# Shifts and odd factors that spread every bit over the word: SplitMix64's, and MurmurHash3's.
_ROUNDS = {
    64: ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)),
    32: ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)),
}
_GOLDEN = 0x9E3779B97F4A7C15
_UNSEEDED = 2**40
"""Added to the number of a call without a seed, which keeps it apart from every i32."""


def _mixed(x: Node) -> Node:
    for shift, factor in _ROUNDS[x.dtype.bits]:
        x = (x ^ apply("shift_right_unsigned", x, shift)) * factor
    return x


def _mixed_array(x: np.ndarray) -> np.ndarray:
    for shift, factor in _ROUNDS[8 * x.itemsize]:
        x = (x ^ (x >> shift)) * x.dtype.type(factor)
    return x


_SEEDING = (
    Operand("seed", (Scalar,), default=None, real=True),
    Operand("steps", (Scalar,), default=STEPS, real=True, variadic=True, internal=True),
    Attribute("call", int, UNIQUE, internal=True),
    Attribute("unseeded", bool, default=None, internal=True),
)


class _Random(Op):
    salt = 0
    """Keeps its values apart from those that another op makes of the same seed."""

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        """Dialect IR gives operands by position, so there must be a seed before the steps."""
        if given.get("steps") and given.get("seed") is None:
            return self, given | {"seed": 0, "unseeded": True}
        return self, given

    def check(self, seed: Value | None, steps: tuple[Value, ...] | None, *unused: Any) -> None:
        if any(value and value.type.element.dtype.is_float for value in (seed, *(steps or ()))):
            raise Mismatch(f"'seed' of {self.name} must be a whole number that fits an i32", argument="seed")

    def reference_bits(
        self, run: Run, position: np.ndarray, seed: Any, steps: Any, call: int, unseeded: bool
    ) -> np.ndarray:
        """24 of them for each instance and position, as a signed number."""
        seeds = (np.array([_UNSEEDED + call]) if seed is None or unseeded else seed) + self.salt
        seeds, position = (
            (seeds if seeds.ndim == 2 else seeds[:, None]).astype(np.uint64),
            position.astype(np.uint64),
        )
        for step in steps or ():
            seeds = _mixed_array(seeds + np.uint64(_GOLDEN)) + step.astype(np.uint64)
        instance = np.arange(run.instances, dtype=np.uint64)[:, None]
        key = _mixed_array(_mixed_array(seeds + np.uint64(_GOLDEN)) + instance * np.uint64(_GOLDEN))
        low, high = (part.astype(np.uint32) for part in (key + position, (key >> 32) + (position >> 32)))
        return np.asarray(_mixed_array(_mixed_array(low) ^ high).view(np.int32) >> 8)

    def bits(
        self, builder: Builder, position: Node, seed: Node | None, steps: Any, call: int, unseeded: bool
    ) -> Node:
        seed = (constant(_UNSEEDED + call, I64) if seed is None or unseeded else seed.cast(I64)) + self.salt
        for step in steps or ():
            seed = _mixed(seed + _GOLDEN) + step
        key = _mixed(_mixed(seed + _GOLDEN) + builder.instance() * _GOLDEN)
        low = key.cast(I32) + position.cast(I32)
        high = (key >> 32).cast(I32) + apply("shift_right_unsigned", position, 32).cast(I32)
        return (_mixed(_mixed(low) ^ high) >> 8).cast(F32)


class Noise(_Random, Generator):
    """Uniform in [-1, 1), and different for each seed, instance and step of a flow. Each call without a seed
    gets its own."""

    name = "noise"
    qualified_name = "kairo.stream.noise"
    signature = _SEEDING
    custom_form = ("seed", "steps")

    def infer(self, site: Site, *seeding: Any) -> Stream:
        self.check(*seeding)
        return super().infer(site)

    def reference(self, run: Run, site: Site, *seeding: Any) -> np.ndarray:
        return np.asarray(
            self.reference_bits(run, np.arange(run.samples(site.sample_rate)), *seeding) * 2.0**-23
        )

    def expand(self, builder: Builder, site: Site, *seeding: Any) -> Node:
        return self.bits(builder, builder.index((self.clock(site),), 0), *seeding) * 2.0**-23


class Uniform(_Random):
    """An `f32` tensor, uniform in [0, 1). Its seeds, instances and steps are as for `noise`."""

    name = "random"
    qualified_name = "kairo.random"
    signature = (Operand("shape", (Tensor,), real=True), *_SEEDING)
    custom_form = ("shape", "seed", "steps")
    salt = 2 * _UNSEEDED

    def infer(self, site: Site, shape: Value, *seeding: Any) -> Type:
        self.check(*seeding)
        return Tensor(Element(F32), tuple(stated_sizes(shape)))

    def values(self, draw: Callable[[Any], Any], position: Any, function: Callable[..., Any]) -> Any:
        """For NumPy arrays and for nodes. `draw` gives a uniform value for a counter."""
        return draw(position)

    def reference(self, run: Run, site: Site, shape: np.ndarray, *seeding: Any) -> np.ndarray:
        def draw(counter: np.ndarray) -> np.ndarray:
            return np.asarray(self.reference_bits(run, counter, *seeding) * 2.0**-24 + 0.5)

        sizes = [int(n) for n in shape[0]]
        values = self.values(draw, np.arange(math.prod(sizes)), lambda name, x: getattr(np, name)(x))
        return np.asarray(values).reshape(run.instances, *sizes)

    def expand(self, builder: Builder, site: Site, shape: Node, *seeding: Any) -> Node:
        def draw(counter: Node) -> Node:
            return self.bits(builder, counter, *seeding) * 2.0**-24 + 0.5

        space = tuple(sizes_in(builder, shape, site.result.rank))
        return broadcast(self.values(draw, builder.flat_index(space), apply), space)


class Normal(Uniform):
    """An `f32` tensor of standard normal values. Its seeds, instances and steps are as for `noise`."""

    name = "normal"
    qualified_name = "kairo.normal"
    salt = 4 * _UNSEEDED

    def values(self, draw: Callable[[Any], Any], position: Any, function: Callable[..., Any]) -> Any:
        """By Box and Muller's way."""
        radius = function("sqrt", -2 * function("log", 1 - draw(2 * position)))
        return radius * function("cos", math.pi * draw(2 * position + 1))
