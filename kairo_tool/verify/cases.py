"""Seeded arguments of awkward sizes for any scene. It needs only NumPy, so GPU machines can use it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kairo_tool.runtime import Scene
from kairo_tool.runtime.signature import Port, Signature


@dataclass(frozen=True)
class Case:
    label: str
    arguments: dict[str, Any]
    """The keywords of a call."""


@dataclass(frozen=True)
class _Sizes:
    batch: tuple[int, ...]
    samples: int
    plane: tuple[int, int]
    volume: tuple[int, int, int]
    named: int
    most_steps: int | None
    """A bound on i32 params, which mostly count steps."""


# One point; less than a vector; aligned; odd rows in a batch; and enough for several tasks or blocks.
_SIZES = (
    _Sizes((), 1, (1, 1), (1, 1, 1), 1, None),
    _Sizes((), 7, (3, 5), (2, 3, 5), 5, 0),
    _Sizes((2,), 1024, (16, 64), (4, 8, 32), 32, 4),
    _Sizes((3,), 1025, (33, 67), (5, 6, 19), 19, 7),
    _Sizes((), 20011, (130, 1030), (9, 34, 70), 131, 1),
)


def cases(scene: Scene, seed: int = 0, most_samples: int = 1 << 20) -> Iterator[Case]:
    random = np.random.default_rng(seed)
    signature = scene._signature
    for sizes in (replace(sizes, samples=min(sizes.samples, most_samples)) for sizes in _SIZES):
        arguments: dict[str, Any] = {
            name: _noise(
                random, port, _batch(name, sizes, signature) + _shape(port, sizes, scene.sample_rate)
            )
            for name, port in scene.inputs.items()
        }
        label = [f"{name} {array.shape}" for name, array in arguments.items()]
        if signature.generates:
            arguments["samples"] = sizes.samples
            label.append(f"{sizes.samples} samples")
        for name, param in scene.params.items():
            default = 1 if param.default is None else param.default
            if param.dtype.kind == "i":
                # Without inputs, no case is small enough for all of the steps.
                unbounded = param.sets_size or (sizes.most_steps is None and scene.inputs)
                arguments[name] = default if unbounded else min(default, sizes.most_steps or 0)
                label.append(f"{name}={arguments[name]}")
            else:
                # Only downwards: a larger time step or feedback gain may well be unstable.
                batch = _batch(name, sizes, signature)
                arguments[name] = default * random.uniform(0.8, 1, batch) if batch else default
        yield Case(", ".join(label) or f"batch {sizes.batch}", arguments)


def _batch(name: str, sizes: _Sizes, signature: Signature) -> tuple[int, ...]:
    return () if name in signature.shared else sizes.batch


def _shape(port: Port, sizes: _Sizes, scene_rate: int) -> tuple[int, ...]:
    if port.sample_rate:
        shape: tuple[int, ...] = (-(-sizes.samples * port.sample_rate // scene_rate),)
    elif port.kind == "field":
        shape = sizes.plane if len(port.shape) == 2 else sizes.volume
    else:
        shape = tuple(size if isinstance(size, int) else sizes.named for size in port.shape)
    return (*shape, port.components) if port.components else shape


def _noise(random: np.random.Generator, port: Port, shape: tuple[int, ...]) -> np.ndarray:
    if port.dtype.kind == "i":
        values = random.integers(-3, 10, shape).astype(port.dtype)
    else:
        real, imaginary = random.uniform(-1, 1, (2, *shape))
        values = np.asarray(real + 1j * imaginary if port.dtype.kind == "c" else real, port.dtype)
    for promise in port.promises:
        values[~_allowed(random, promise, shape[: len(shape) - bool(port.components)], len(port.shape))] = 0
    return values


def _allowed(
    random: np.random.Generator, promise: Mapping[str, Any], shape: tuple[int, ...], rank: int
) -> np.ndarray:
    """Where an array that keeps the promise need not be zero."""
    allowed = np.ones(shape, bool)
    for axis, text in ((-2, promise.get("rows")), (-1, promise.get("cols"))):
        if text and rank >= -axis:
            n, is_ratio, m = text.partition(":")
            pattern = np.arange(int(m)) < int(n) if is_ratio else [flag == "1" for flag in text]
            allowed.swapaxes(axis, -1)[...] &= np.resize(pattern, shape[axis])
    if "nm" in promise:
        most, group = map(int, promise["nm"].split(":"))
        lines = allowed.swapaxes(promise.get("nm_axis", -1) % rank - rank, -1)
        ranks = random.random((*lines.shape[:-1], -(-lines.shape[-1] // group), group)).argsort()
        lines &= ranks.reshape(*lines.shape[:-1], ranks.shape[-2] * group)[..., : lines.shape[-1]] < most
    return allowed
