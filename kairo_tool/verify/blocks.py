"""Feeds the streams of a call to a scene in blocks of awkward sizes."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kairo_tool import runtime
from kairo_tool.runtime.signature import Port

BLOCK_SIZES = (1, 7, 0, 64, 333, 4099)


def can_run_in_blocks(scene: runtime.Scene, arguments: Mapping[str, Any]) -> bool:
    """Whether it gives a stream, and its input streams last equally long, so that they advance in step."""
    signature = scene._signature
    if signature.whole or not (signature.stream_inputs or signature.generates):
        return False
    streams = [
        (port, np.shape(arguments[name])[port.time_axis])
        for name, port in scene.inputs.items()
        if port.kind == "stream"
    ]
    in_step = all(length == _at_rate_of(port, streams[0][1], scene) for port, length in streams)
    return in_step and any(port.is_timed for port in scene.outputs.values())


def run_in_blocks(
    scene: runtime.Scene, arguments: Mapping[str, Any], sizes: Sequence[int] = BLOCK_SIZES
) -> dict[str, np.ndarray]:
    """The stream outputs of a call, made by feeding blocks of these sizes in turn, and flushing."""
    streams = {name: port for name, port in scene.inputs.items() if port.sample_rate}
    whole = {
        name: np.moveaxis(np.asarray(arguments[name]), port.time_axis, 0) for name, port in streams.items()
    }
    total = len(next(iter(whole.values()))) if whole else arguments["samples"]
    stream = scene.open(**{k: v for k, v in arguments.items() if k not in (*streams, "samples", "events")})
    parts: list[Mapping[str, np.ndarray]] = []
    start = 0
    for count in itertools.cycle(sizes):
        stop = min(start + count, total)
        block: dict[str, Any] = {} if streams else {"samples": stop - start}
        for name, port in streams.items():
            part = whole[name][_at_rate_of(port, start, scene) : _at_rate_of(port, stop, scene)]
            block[name] = np.moveaxis(part, 0, port.time_axis)
        parts.append(stream.process(**block, events=None if parts else arguments.get("events")))
        if (start := stop) == total:
            break
    parts.append(stream.flush())
    return {
        name: np.concatenate([part[name] for part in parts], scene.outputs[name].time_axis)
        for name in parts[-1]
    }


def _at_rate_of(port: Port, samples: int, scene: runtime.Scene) -> int:
    """How many of a stream's samples fall within the scene's first `samples`."""
    return -(-samples * int(port.sample_rate or 0) // scene.sample_rate)
