"""Streams as WAV and FLAC files."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import av
import numpy as np

from kairo_tool.media.files import Array, Destination, InputFile, Sink, writing
from kairo_tool.media.sound_input import SoundInput

_SAMPLE_FORMATS = {"flac": "s32", "wav": "flt"}
_MOST_CHANNELS = {"wav": 512, "flac": 8}
_FLAC_FULL_SCALE = 2**23
_FRAME_SAMPLES = 1 << 16


class SoundOutput(Sink):
    """The batch and the components become channels, for the speakers of an input that has as many."""

    def __init__(self, destination: Destination, inputs: Iterable[InputFile]) -> None:
        super().__init__(destination.name, port := destination.port)
        if port.kind != "stream" or port.dtype.kind == "c":
            raise destination.refusal(f"a {port.type} is not sound; write it as .npy or .png")
        if port.sample_rate and port.sample_rate % 1:
            raise destination.refusal(
                f"a sound file cannot be at {port.sample_rate:.10g} Hz; resample '{self.name}'"
            )
        self.path = destination.path
        self._destination = destination
        self._format = destination.path.suffix.lower().removeprefix(".")
        self._layouts = [file.layout for file in inputs if isinstance(file, SoundInput)]
        self._opened = ExitStack()
        self._stream: av.AudioStream | None = None
        self._position = 0

    def finish(self) -> str:
        if self._format == "flac" and not self._position:
            raise self._destination.refusal(f"'{self.name}' is empty, which FLAC cannot express")
        with self._writing():
            self._encode(None)
            self._opened.close()
        return super().finish()

    def close(self) -> None:
        with suppress(OSError, av.FFmpegError):
            self._opened.close()

    def _take(self, block: Array) -> None:
        samples = np.moveaxis(block, self._port.time_axis, 0)
        samples = samples.reshape(len(samples), math.prod(samples.shape[1:]))
        with self._writing():
            if self._stream is None:
                if self._format == "wav":
                    self._destination.check_disk(np.empty_like(block, np.float32))
                self._stream = self._create(samples.shape[1])
            for start in range(0, len(samples), _FRAME_SAMPLES):
                stored = self._stored(samples[start : start + _FRAME_SAMPLES])
                frame = av.AudioFrame(_SAMPLE_FORMATS[self._format], self._stream.cctx.layout, len(stored))
                # Interleaved straight into the frame, a channel at a time, which is quickest.
                slots = np.ndarray(stored.shape, stored.dtype, memoryview(frame.planes[0]))
                for channel in range(stored.shape[1]):
                    slots[:, channel] = stored[:, channel]
                frame.rate, frame.pts = self._stream.cctx.rate, self._position
                self._position += len(stored)
                self._encode(frame)

    def _stored(self, samples: Array) -> Array:
        """In the file's type, if that can hold them."""
        peak = max(-self._range[0], self._range[1])
        if self._format == "wav":
            if peak > float(np.finfo(np.float32).max):
                raise self._destination.refusal(f"'{self.name}' reaches {peak:.4g}, too much for 32 bits")
            return samples.astype(np.float32, copy=False)
        if self._not_finite or peak > 1:
            reached = "NaN or infinity" if self._not_finite else f"{peak:.8g}"
            raise self._destination.refusal(
                f"'{self.name}' reaches {reached}, and FLAC holds -1 to 1; "
                "write a .wav, or scale or clamp it in the scene"
            )
        levels: Array = np.minimum(np.rint(samples * _FLAC_FULL_SCALE), _FLAC_FULL_SCALE - 1)
        return levels.astype(np.int32) << 8

    def _create(self, channels: int) -> av.AudioStream:
        if not 0 < channels <= (most := _MOST_CHANNELS[self._format]):
            raise self._destination.refusal(
                f"it holds 1 to {most} channels, but '{self.name}' has {channels}"
            )
        unnamed = {1: "mono", 2: "stereo"}.get(channels, f"{channels} channels")
        layouts = (layout.name for layout in self._layouts if layout.nb_channels == channels > 2)
        file = self._opened.enter_context(self._destination.temporary.open("wb"))
        options = {"fflags": "bitexact"} | ({"rf64": "auto"} if self._format == "wav" else {})
        container = av.open(file, "w", self._format, container_options=options, buffer_size=1 << 18)
        self._opened.enter_context(container)
        rate = int(self._port.sample_rate or 0)
        stream: av.AudioStream = (
            container.add_stream("flac", rate, format=_SAMPLE_FORMATS["flac"])
            if self._format == "flac"
            else container.add_stream("pcm_f32le", rate, format=_SAMPLE_FORMATS["wav"])
        )
        stream.cctx.layout = next(layouts, unnamed)
        container.start_encoding()
        self._mux = container.mux
        return stream

    def _encode(self, frame: av.AudioFrame | None) -> None:
        if self._stream:
            self._mux(self._stream.encode(frame))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with writing(self._destination.path):
                yield
        except av.FFmpegError as error:
            kind = f"{self._format.upper()} at {self._port.sample_rate} Hz"
            raise self._destination.refusal(
                f"FFmpeg does not encode it as {kind}: {error.strerror}"
            ) from None
