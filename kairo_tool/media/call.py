"""A scene with the files and values that it is to be called with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from kairo_tool.errors import KairoError, suggest
from kairo_tool.media.events import Event
from kairo_tool.media.files import Array, InputFile
from kairo_tool.media.values import find_param, parse_param, parse_samples
from kairo_tool.runtime import Scene
from kairo_tool.runtime.signature import Port

_MOST_NAMED_INSTANCES = 65536
OPTIONS = {"channels": "first"}
"""Files give their arrays with the batch first, whatever those look like."""


@dataclass(frozen=True)
class Call:
    scene: Scene
    files: Mapping[str, InputFile]
    params: Mapping[str, Any]
    duration: int | None
    """In samples at the scene's rate, as is `tail`. None leaves the length to the files."""
    tail: int = 0
    events: Sequence[Event] = ()

    @classmethod
    def bind(
        cls,
        scene: Scene,
        files: Mapping[str, InputFile],
        params: Mapping[str, str],
        duration: str | None = None,
        tail: str | None = None,
    ) -> "Call":
        """Check what was typed against the scene's signature."""
        _check_files(scene, files)
        values = {}
        for name, text in params.items():
            with _about(f"-p {name}={text}"):
                values[name] = parse_param(text, find_param(name, scene.params))
        with _about("--duration"):
            length = None if duration is None else parse_samples(duration, scene.sample_rate)
        with _about("--tail"):
            padding = 0 if tail is None else parse_samples(tail, scene.sample_rate)
        for name, param in scene.params.items():
            if param.default is None and name not in values:
                raise KairoError(f"the param '{name}' has no default; add -p {name}=VALUE")
        call = cls(scene, files, values, length, padding)
        if not call.has_length and (duration or tail):
            raise KairoError("--duration and --tail are for streams, and the scene has none")
        if call.has_length and not call.streams and length is None:
            raise KairoError(
                "no stream comes into the scene to give its length; add one such as --duration 2s"
            )
        return call

    def with_events(self, events: Sequence[Event]) -> "Call":
        """Where no file or list of values makes a batch, the instances that the events name do."""
        named = [(event[3], event[1]) for event in events if len(event) > 3]
        if not named or self.files or any(np.ndim(value) for value in self.params.values()):
            return replace(self, events=events)
        last, name = max(named)
        if last >= _MOST_NAMED_INSTANCES:
            raise KairoError(f"an event names instance {last}, beyond the limit of {_MOST_NAMED_INSTANCES:,}")
        values = np.full(last + 1, self.params.get(name, self.scene.params[name].default))
        return replace(self, events=events, params={**self.params, name: values})

    @property
    def streams(self) -> list[str]:
        return [name for name, port in self.scene.inputs.items() if port.kind == "stream"]

    @property
    def has_length(self) -> bool:
        return self.scene._signature.generates or bool(self.streams)

    @property
    def samples(self) -> int:
        """The length of the run. The scene counts at the rate of its first stream."""
        return self._samples(lambda file, port: file.length(port))

    def samples_within(self, limit: int) -> int:
        """It reads a file no further than the limit."""
        return min(self._samples(lambda file, port: file.length_within(port, limit)), limit)

    @property
    def estimated_samples(self) -> int:
        return self._samples(lambda file, port: file.estimated_length(port))

    @property
    def estimated_seconds(self) -> float:
        return self.estimated_samples / self.scene.sample_rate

    def keywords(self) -> dict[str, Any]:
        """For one call that does all the work."""
        keywords = self.block(0, self.samples) if self.duration is not None or self.tail else {}
        for name in self.files.keys() - keywords.keys():
            keywords[name] = self.files[name].whole(self.scene.inputs[name])
        return {
            **keywords,
            **self.params,
            "options": OPTIONS,
            **({"events": list(self.events)} if self.events else {}),
        }

    def block(self, start: int, stop: int) -> dict[str, Any]:
        """The streams from one sample to another, with silence after a file's end; or else the length."""
        if not self.streams:
            return {"samples": stop - start}
        return {name: self._samples_of(name, start, stop) for name in self.streams}

    def check_lengths(self) -> None:
        """Streams that are fed side by side have to end together, to within a sample."""
        if self.duration is not None or len(self.streams) < 2:
            return
        first, *others = self.streams
        seconds = {name: Fraction(self._length(name), self._rate(name)) for name in self.streams}
        for other in others:
            if abs(seconds[first] - seconds[other]) * min(self._rate(first), self._rate(other)) >= 1:
                lengths = " but ".join(
                    f"{self.files[name].path} has {self._length(name)} samples ({float(seconds[name]):g} s)"
                    for name in (first, other)
                )
                raise KairoError(f"{lengths}; --duration cuts or pads all inputs to one length")

    def _samples(self, length: Callable[[InputFile, Port], int]) -> int:
        if self.duration is not None or not self.streams:
            return (self.duration or 0) + self.tail
        first = self.streams[0]
        return length(self.files[first], self.scene.inputs[first]) + self.tail

    def _samples_of(self, name: str, start: int, stop: int) -> Array:
        port = self.scene.inputs[name]
        first, last = self._position(name, start), self._position(name, stop)
        cut = last if self.duration is None else min(last, max(first, self._position(name, self.duration)))
        present = self.files[name].part(port, first, cut)
        widths = [(0, 0)] * present.ndim
        widths[port.time_axis] = (0, last - first - present.shape[port.time_axis])
        return np.pad(present, widths) if np.any(widths) else present

    def _position(self, name: str, sample: int) -> int:
        return -(-sample * self._rate(name) // self.scene.sample_rate)

    def _length(self, name: str) -> int:
        return self.files[name].length(self.scene.inputs[name])

    def _rate(self, name: str) -> int:
        return int(self.scene.inputs[name].sample_rate or self.scene.sample_rate)


def _check_files(scene: Scene, files: Mapping[str, InputFile]) -> None:
    for name, file in files.items():
        if name not in scene.inputs:
            hint = "it is a param, so use -p" if name in scene.params else suggest(name, scene.inputs)
            raise KairoError(f"-i {name}: the scene has no input '{name}'; {hint}")
        file.check(name, scene.inputs[name])
    for name, port in scene.inputs.items():
        if name not in files:
            raise KairoError(f"the scene needs its input '{name}', a {port.type}; add -i {name}=FILE")


@contextmanager
def _about(argument: str) -> Iterator[None]:
    try:
        yield
    except KairoError as error:
        raise KairoError(f"{argument}: {error}") from None
