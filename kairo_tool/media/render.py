"""Runs a call: block by block where the scene allows it, so that long files need little memory."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, groupby
from typing import Any

from kairo_tool.media.call import OPTIONS, Call
from kairo_tool.media.files import Array, Sink
from kairo_tool.runtime import Stream

_BLOCK_SAMPLES = 1 << 16

_Task = tuple[Callable[..., Mapping[str, Array]], dict[str, Any], float]


def render(call: Call, sinks: Sequence[Sink], show_progress: Callable[[float], None]) -> None:
    stream = _open(call)
    for function, keywords, fraction in (
        _blocks(call, stream) if stream else [(call.scene, call.keywords(), 1.0)]
    ):
        outputs = function(**keywords)
        for sink in sinks:
            if sink.name in outputs:
                sink.write(outputs[sink.name])
        show_progress(fraction)
    if call.events:
        last = call.events[-1][0] + 1
        end = call.samples_within(last) if stream else call.samples
        if late := sum(event[0] >= end for event in call.events):
            seconds = end / call.scene.sample_rate
            warnings.warn(f"{late} of the events come after the end, at {seconds:g} s", stacklevel=1)


def _open(call: Call) -> Stream | None:
    scene = call.scene
    if (
        scene._signature.whole
        or not call.has_length
        or any(p.kind != "stream" for p in scene.outputs.values())
    ):
        return None
    lasting = (name for name in call.files if name not in call.streams)
    return scene.open(
        options=OPTIONS, **{name: call.files[name].whole(scene.inputs[name]) for name in lasting}
    )


def _blocks(call: Call, stream: Stream) -> Iterator[_Task]:
    call.check_lengths()
    estimate, size = call.estimated_samples, _block_size(call)
    events = {block: list(group) for block, group in groupby(call.events, lambda event: event[0] // size)}
    for block, start in enumerate(count(0, size)):
        stop = call.samples_within(start + size)
        if block and stop == start:
            break
        keywords = call.block(start, stop)
        if block == 0:
            keywords |= call.params  # once, or they would undo the events
        if block in events:
            keywords["events"] = events[block]
        yield stream.process, keywords, stop / max(estimate, stop, 1)
        if stop < start + size:
            break
    yield stream.flush, {}, 1.0


def _block_size(call: Call) -> int:
    """A length that is a whole number of samples at the rate of every input."""
    rate = call.scene.sample_rate
    period = rate // math.gcd(rate, *(int(port.sample_rate or rate) for port in call.scene.inputs.values()))
    return -(-_BLOCK_SAMPLES // period) * period
