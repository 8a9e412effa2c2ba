"""White noise as a hash of seed, instance and position: no state, and the same bits everywhere."""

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
    Mismatch,
    Node,
    Op,
    Operand,
    Run,
    Scalar,
    Site,
    Stream,
    Type,
    Value,
    apply,
    constant,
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


class Noise(Generator):
    """Uniform in [-1, 1), and different for each seed, instance and step of a flow. Each call without a seed
    gets its own."""

    name = "noise"
    qualified_name = "kairo.stream.noise"
    signature = (
        Operand("seed", (Scalar,), default=None, real=True),
        Operand("steps", (Scalar,), default=STEPS, real=True, variadic=True, internal=True),
        Attribute("call", int, UNIQUE, internal=True),
        Attribute("unseeded", bool, default=None, internal=True),
    )
    custom_form = ("seed", "steps")

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        """Dialect IR gives operands by position, so there must be a seed before the steps."""
        if given.get("steps") and given.get("seed") is None:
            return self, given | {"seed": 0, "unseeded": True}
        return self, given

    def infer(self, site: Site, seed: Value | None, steps: tuple[Value, ...] | None, *unused: Any) -> Stream:
        if any(value and value.type.element.dtype.is_float for value in (seed, *(steps or ()))):
            raise Mismatch("'seed' of noise must be a whole number that fits an i32", argument="seed")
        return super().infer(site)

    def reference(self, run: Run, site: Site, seed: Any, steps: Any, call: int, unseeded: bool) -> np.ndarray:
        position = np.arange(run.samples(site.sample_rate), dtype=np.uint64)
        seeds = np.array([_UNSEEDED + call]) if seed is None or unseeded else seed
        seeds = (seeds if seeds.ndim == 2 else seeds[:, None]).astype(np.uint64)
        for step in steps or ():
            seeds = _mixed_array(seeds + np.uint64(_GOLDEN)) + step.astype(np.uint64)
        instance = np.arange(run.instances, dtype=np.uint64)[:, None]
        key = _mixed_array(_mixed_array(seeds + np.uint64(_GOLDEN)) + instance * np.uint64(_GOLDEN))
        low, high = (part.astype(np.uint32) for part in (key + position, (key >> 32) + (position >> 32)))
        return np.asarray((_mixed_array(_mixed_array(low) ^ high).view(np.int32) >> 8) * 2.0**-23)

    def expand(
        self, builder: Builder, site: Site, seed: Node | None, steps: Any, call: int, unseeded: bool
    ) -> Node:
        position = builder.index((self.clock(site),), 0)
        seed = constant(_UNSEEDED + call, I64) if seed is None or unseeded else seed.cast(I64)
        for step in steps or ():
            seed = _mixed(seed + _GOLDEN) + step
        key = _mixed(_mixed(seed + _GOLDEN) + builder.instance() * _GOLDEN)
        low = key.cast(I32) + position.cast(I32)
        high = (key >> 32).cast(I32) + apply("shift_right_unsigned", position, 32).cast(I32)
        return (_mixed(_mixed(low) ^ high) >> 8).cast(F32) * 2.0**-23
