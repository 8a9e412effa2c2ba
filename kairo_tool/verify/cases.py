"""Seeded arguments of awkward sizes for any scene. It needs only NumPy, so GPU machines can use it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kairo_tool.runtime import Scene
from kairo_tool.runtime.signature import Param, Port, Signature


@dataclass(frozen=True)
class Case:
    label: str
    arguments: dict[str, Any]
    """The keywords of a call."""
    given: frozenset[str] = frozenset()
    """Those that the user chose."""
    batch: tuple[int, ...] = ()
    """That of the seeded ones."""
    is_slight: bool = False
    """Whether it has one point or no step: it may show a fault, but not that there is none."""


@dataclass(frozen=True)
class _Sizes:
    batch: tuple[int, ...]
    samples: int
    plane: tuple[int, int]
    volume: tuple[int, int, int]
    named: int
    most_steps: int | None
    """A bound on i32 params, which mostly count steps."""
    for_zero: float = 0
    """What stands for a default of 0, which often turns a part of the scene off."""
    integers: range = range(4)
    """The values of i32 inputs, which mostly are indices."""
    has_events: bool = False


# One point; less than a vector; aligned; odd rows in a batch; and enough for several tasks or blocks.
_SIZES = (
    _Sizes((), 1, (1, 1), (1, 1, 1), 1, None, integers=range(1)),
    _Sizes((), 7, (3, 5), (2, 3, 5), 5, 0, integers=range(2)),
    _Sizes((2,), 1024, (16, 64), (4, 8, 32), 32, 4, has_events=True),
    _Sizes((3,), 1025, (33, 67), (5, 6, 19), 19, 7, for_zero=0.75, integers=range(-2, 5)),
    _Sizes((), 20011, (130, 1030), (9, 34, 70), 131, 1),
)


def cases(scene: Scene, seed: int = 0, most_samples: int = 1 << 20) -> Iterator[Case]:
    random = np.random.default_rng(seed)
    signature = scene._signature
    for sizes in (replace(sizes, samples=min(sizes.samples, most_samples)) for sizes in _SIZES):
        arguments: dict[str, Any] = {
            name: _noise(
                random,
                port,
                _batch(name, sizes, signature) + _shape(port, sizes, scene.sample_rate),
                sizes.integers,
            )
            for name, port in scene.inputs.items()
        }
        label = [f"{name} {array.shape}" for name, array in arguments.items()]
        if signature.generates:
            arguments["samples"] = sizes.samples
            label.append(f"{sizes.samples} samples")
        is_slight = sizes.named == 1
        for name, param in scene.params.items():
            default = default_of(param)
            if param.dtype.kind == "i":
                # Without inputs, no case is small enough for all of the steps.
                unbounded = param.sets_size or (sizes.most_steps is None and scene.inputs)
                default = default or int(bool(sizes.for_zero))
                arguments[name] = int(
                    _within(default if unbounded else min(default, sizes.most_steps or 0), param)
                )
                is_slight |= arguments[name] == 0 and default != 0
                label.append(f"{name}={arguments[name]}")
            else:
                # Only downwards: a larger time step or feedback gain may well be unstable.
                batch = _batch(name, sizes, signature)
                value = default or sizes.for_zero
                arguments[name] = _within(value * random.uniform(0.8, 1, batch) if batch else value, param)
        if sizes.has_events and (events := _events(scene, sizes)):
            arguments["events"] = events
            label.append("events")
        arguments["options"] = {"channels": "first"}
        label = label or [f"batch {sizes.batch}"]
        yield Case(", ".join(label), arguments, batch=sizes.batch, is_slight=is_slight)


def _within(value: Any, param: Param) -> Any:
    clipped = np.clip(value, param.min, param.max)
    return clipped if clipped.ndim else clipped.item()


def default_of(param: Param) -> float:
    return 1 if param.default is None else param.default


def _events(scene: Scene, sizes: _Sizes) -> list[tuple[Any, ...]]:
    """Each float param leaves its default, as a gate opens, and then returns for the last instance."""
    signature, events = scene._signature, list[tuple[Any, ...]]()
    if not (signature.stream_inputs or signature.generates):
        return []
    for position, (name, param) in enumerate(scene.params.items()):
        if param.dtype.kind == "f" and not (param.sets_size or param.is_steady):
            instance = [size - 1 for size in _batch(name, sizes, signature)]
            events.append(
                (sizes.samples // 5 + position, name, _within(0.85 * default_of(param) or 0.75, param))
            )
            events.append((2 * sizes.samples // 3 + position, name, default_of(param), *instance))
    return events


def _batch(name: str, sizes: _Sizes, signature: Signature) -> tuple[int, ...]:
    return () if name in signature.shared else sizes.batch


def _shape(port: Port, sizes: _Sizes, scene_rate: int) -> tuple[int, ...]:
    shape = tuple(size if isinstance(size, int) else sizes.named for size in port.shape)
    if port.sample_rate:
        shape = (-(-sizes.samples * int(port.sample_rate) // scene_rate), *shape[1:])
    elif port.kind == "field":
        shape = (sizes.plane[1:], sizes.plane, sizes.volume)[len(shape) - 1]
    return (*shape, port.components) if port.components else shape


def _noise(random: np.random.Generator, port: Port, shape: tuple[int, ...], integers: range) -> np.ndarray:
    if port.dtype.kind == "i":
        values = random.integers(integers.start, integers.stop, shape).astype(port.dtype)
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
