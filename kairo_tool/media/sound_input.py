"""Sound files as inputs. FFmpeg decodes them; a file that it would read wrongly or in part is refused."""

import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.media.files import Array, InputFile
from kairo_tool.runtime.signature import Port

# Other containers, such as playlists, may name further files and addresses.
_CONTAINERS = "wav,w64,aiff,au,caf,flac,ogg,mp3"
# These, and PCM, were compared with libsndfile. FFmpeg makes noise of G.721 and G.723.
_CODECS = (
    *("flac", "alac", "vorbis", "opus", "mp2", "mp3"),
    *("gsm", "gsm_ms", "adpcm_ms", "adpcm_ima_wav", "adpcm_ima_qt"),
)
_PACKET_BYTES = 1 << 16
_NEAR = 1 << 16
_LONGEST_OGG_PAGE = 65307
_LONGEST_OPUS_LEAD_IN = 3840
_MOST_JITTER = 1024
"""How many samples a frame's time may be off, as Vorbis changes between short and long frames."""


class SoundInput(InputFile):
    """It is decoded as it is needed, so that a file of any length takes the same memory."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._decoder = _Decoder(path)
        self._length: int | None = None
        self.sample_rate = self._decoder.stream.cctx.rate
        self.layout = self._decoder.stream.cctx.layout
        """Which speaker each channel is for."""

    def check(self, name: str, port: Port) -> None:
        # The channels are the batch, unless a sample has an axis for them.
        axes = (*port.shape[1:], *port.component_axis)
        if len(port.shape) not in (1, 1 + (port.kind == "stream")) or len(axes) > 1 or port.dtype.kind == "i":
            raise self._mismatch("is a sound file", name, port)
        if axes and isinstance(axes[0], int) and axes[0] != self.layout.nb_channels:
            raise self._mismatch(f"has {self.layout.nb_channels} channel(s)", name, port)
        if port.kind == "stream" and port.sample_rate != self.sample_rate:
            raise KairoError(
                f"{self.path} is at {self.sample_rate} Hz, but input '{name}' is at {port.sample_rate} Hz; "
                "resample the file, or state no rate for the input"
            )

    def whole(self, port: Port) -> Array:
        with closing(_Decoder(self.path)) as decoder:
            blocks = [decoder.read(1 << 16, port)]
            while blocks[-1].size:
                blocks.append(decoder.read(1 << 16, port))
            self._length = decoder.decoded
        return self._arranged(np.concatenate(blocks, axis=1), port)

    def length(self, port: Port) -> int:
        if self._length is None:
            with closing(_Decoder(self.path)) as decoder:
                self._length = sum(frame.samples for frame in decoder.frames)
        return self._length

    def length_within(self, port: Port, limit: int) -> int:
        self._decoder.decode_up_to(limit)
        return min(self._decoder.decoded, limit)

    def estimated_length(self, port: Port) -> int:
        return self._decoder.stated_length or 0

    def part(self, port: Port, start: int, stop: int) -> Array:
        return self._arranged(self._decoder.read(stop - start, port), port)

    def close(self) -> None:
        self._decoder.close()

    def _arranged(self, channels: Array, port: Port) -> Array:
        return channels.T if port.own_axes > 1 else channels[0] if len(channels) == 1 else channels


class _Decoder:
    """One pass through a file, from its start."""

    def __init__(self, path: Path) -> None:
        self._path = path
        is_piped = _is_piped_wav(path)
        options = {
            "format_whitelist": _CONTAINERS,
            "max_size": str(_PACKET_BYTES),
            # Only a piped WAV this long can go on beyond its placeholder.
            "ignore_length": str(int(is_piped and path.stat().st_size > 2**31 - _NEAR)),
            "max_probe_packets": "1",
            "analyzeduration": "1",
        }
        with (
            _failing(f"cannot read {path} as WAV, FLAC, OGG, MP3, NPY or PNG"),
            warnings.catch_warnings(action="ignore", category=av.UnusedOptionWarning),  # some are WAV's alone
        ):
            self._container = av.open(f"file:{path}", container_options=options)
        self._format = self._container.format.name
        self._last_page = _last_ogg_page(path) if self._format == "ogg" else None
        self.stream = self._only_stream()
        self.frames = self._checked_frames()
        self.decoded = 0
        self._waiting = av.AudioFifo()

    @property
    def stated_length(self) -> int | None:
        stream = self.stream
        if self._last_page:
            return self._last_page.end
        if stream.duration is None or stream.time_base is None or self._codec.startswith(("gsm", "adpcm")):
            return None
        return round(stream.duration * stream.time_base * stream.cctx.rate)

    def decode_up_to(self, position: int) -> None:
        while self.decoded < position and (frame := next(self.frames, None)):
            frame.pts = None
            try:
                self._waiting.write(frame)
            except ValueError:
                raise KairoError(f"{self._path} changes its rate or channels on the way; split it") from None
            self.decoded += frame.samples

    def read(self, count: int, port: Port) -> Array:
        """The next samples, as far as there are any, with a row for each channel."""
        self.decode_up_to(self.decoded - self._waiting.samples + count)
        precision = np.result_type(np.finfo(port.dtype).dtype, np.float32)
        channels = self.stream.cctx.layout.nb_channels
        if not (count and (frame := self._waiting.read(count, partial=True))):
            return np.empty((channels, 0), precision)
        stored = frame.to_ndarray()
        stored = stored if frame.format.is_planar else stored.reshape(-1, channels).T
        samples: Array = stored.astype(precision, order="C", copy=False)
        if stored.dtype.kind in "iu":
            samples *= 2.0 ** (1 - frame.format.bits)
        return samples - 1 if stored.dtype.kind == "u" else samples

    def close(self) -> None:
        self._container.close()

    def _only_stream(self) -> av.AudioStream:
        streams = self._container.streams.audio
        if len(streams) != 1:
            raise KairoError(f"{self._path} holds {len(streams)} sound tracks, not one")
        if not (context := streams[0].cctx):
            raise KairoError(f"{self._path} is in an unknown encoding; convert it to PCM WAV or FLAC")
        self._codec = context.codec.canonical_name
        if not (self._codec in _CODECS or self._codec.startswith("pcm_")):
            raise KairoError(
                f"{self._path} is encoded as {context.codec.long_name.replace('G.726', 'G.721 or G.726')}, "
                "which Kairo cannot read; convert it to PCM WAV or FLAC"
            )
        if not (context.rate and context.layout.nb_channels):
            raise KairoError(f"{self._path} is damaged: it states no sample rate or no channels")
        if self._codec == "flac":
            context.options = {"err_detect": "crccheck+explode"}
        return streams[0]

    def _checked_frames(self) -> Iterator[av.AudioFrame]:
        """FFmpeg passes over what is missing or damaged, which shows in the frames' times and number."""
        stream, count, due = self.stream, 0, None
        ticks = float((stream.time_base or 0) * stream.cctx.rate)
        with _failing(f"{self._path} is damaged or cut short, or its parts differ in rate or channels"):
            for frame in self._decoded_frames():
                if frame.pts is not None:
                    if due is not None and frame.pts * ticks > due + _MOST_JITTER:
                        raise KairoError(f"{self._path} is damaged: samples are missing after {count}")
                    due = frame.pts * ticks + frame.samples
                count += frame.samples
                yield frame
        # The length of an MP3 with no index, which starts at 0, is a guess.
        is_guess = self._format == "mp3" and not stream.start_time
        # Opus counts its lead-in, and elsewhere a byte of padding may pass for one more sample.
        spare = _LONGEST_OPUS_LEAD_IN if self._codec == "opus" else 1
        if not is_guess and count + spare < (self.stated_length or 0):
            raise KairoError(
                f"{self._path} is damaged or cut short: it holds {count} of {self.stated_length} samples"
            )

    def _decoded_frames(self) -> Iterator[av.AudioFrame]:
        packets = self._container.demux(self.stream)
        for number, packet in enumerate(packets):
            if packet.is_corrupt and self._format != "wav":
                raise KairoError(f"{self._path} is cut short")
            if (
                number == 0
                and self._codec == "vorbis"
                and self._last_page
                and packet.pos == self._last_page.offset
            ):
                yield from self._frames_of_one_page([packet, *packets])
                return
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                # Tags after the last frame of an MP3 reach the decoder too.
                if self._format != "mp3" or any(self._is_sound(later) for later in packets):
                    raise

    def _is_sound(self, packet: "av.Packet[av.AudioStream]") -> bool:
        try:
            return bool(packet.decode())
        except av.InvalidDataError:
            return False

    def _frames_of_one_page(self, packets: list["av.Packet[av.AudioStream]"]) -> Iterator[av.AudioFrame]:
        """FFmpeg ends a Vorbis sound of one page in the wrong place, so it is cut to its stated length."""
        whole = av.AudioFifo()
        for packet in packets:
            for frame in self.stream.decode(av.Packet(bytes(packet)) if packet.size else None):
                whole.write(frame)
        if self.stated_length and (cut := whole.read(self.stated_length, partial=True)):
            yield cut


def _is_piped_wav(path: Path) -> bool:
    """Whether it holds a placeholder for its size. FFmpeg cannot tell that from a file that is cut short."""
    with path.open("rb") as file:
        header = file.read(8)
    stated, size = int.from_bytes(header[4:], "little"), path.stat().st_size
    if not header.startswith(b"RIFF") or stated <= size <= stated + 8:
        return False
    # Writers put a number near the greatest of 31 or 32 bits there.
    is_placeholder = min(abs(stated - 2**31), 2**32 - stated) < _NEAR
    if stated > size and not is_placeholder:
        raise KairoError(f"{path} is cut short: it holds {size} of {stated + 8} bytes")
    return is_placeholder


class _OggPage(NamedTuple):
    offset: int
    end: int
    """In samples, from the start of its part of a chain."""


def _last_ogg_page(path: Path) -> _OggPage:
    """FFmpeg takes any end of the file, or the last page that is not damaged, for the end of the sound."""
    with path.open("rb") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_OGG_PAGE, 0))
        before, _, page = file.read().rpartition(b"OggS\0")
    # After the flags come 20 bytes of counters, the number of segments, and the length of each.
    if len(page) < 22 or not page[0] & 4 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
        raise KairoError(f"{path} is cut short: it lacks its last page")
    return _OggPage(start + len(before), int.from_bytes(page[1:9], "little", signed=True))


@contextmanager
def _failing(message: str) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise KairoError(f"{message}: {error.strerror}") from None
