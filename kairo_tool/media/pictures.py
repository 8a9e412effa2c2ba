"""PNG files as pixels, in and out. Their values run from 0 for black to 1 for white."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import av
import numpy as np

from kairo_tool.errors import KairoError
from kairo_tool.media.files import Array, Destination, InputFile
from kairo_tool.runtime.signature import Port

# FFmpeg's names, by the number of channels and the bytes of each. An even number ends with alpha.
_FORMATS = {
    (1, 1): "gray", (2, 1): "ya8", (3, 1): "rgb24", (4, 1): "rgba",
    (1, 2): "gray16be", (2, 2): "ya16be", (3, 2): "rgb48be", (4, 2): "rgba64be",
}  # fmt: skip
_MOST_PIXELS = 180_000_000
_NEARLY_BLACK = 0.1
_OTHER_WAYS = "write it as .npy, or draw it with --png plot"


class PictureInput(InputFile):
    is_picture = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        pixels = _decoded(path)
        self.depth = pixels.itemsize
        """The bytes of one value."""
        self.alpha = pixels[-1] if len(pixels) % 2 == 0 else None
        self.colours = pixels if self.alpha is None else pixels[:-1]
        """One plane or three."""
        if self.alpha is not None:
            # Editors leave anything at all under clear pixels.
            self.colours *= self.alpha > 0
        # They also often save a grey picture in colour.
        self.is_grey = all(np.array_equal(plane, self.colours[0]) for plane in self.colours[1:])

    @property
    def white(self) -> int:
        return int(256**self.depth - 1)

    def check(self, name: str, port: Port) -> None:
        if len(port.shape) != 2 or port.components not in (None, 3, 4) or port.dtype.kind == "i":
            raise self._mismatch("is an image", name, port)
        if self.alpha is not None and port.components != 4 and not self.alpha.all():
            visible = self.colours.max(axis=0)[self.alpha > 0]
            if 2 * np.count_nonzero(visible < _NEARLY_BLACK * self.white) >= visible.size:
                raise KairoError(
                    f"{self.path} is black on a transparent ground, and input '{name}' has no alpha to tell "
                    "the two apart; save it on a background, or declare a field<vec<4xf32>, 2>"
                )

    def whole(self, port: Port) -> Array:
        precision = np.result_type(np.finfo(port.dtype).dtype, np.float32)
        if not port.components:
            planes = self.colours[0] if self.is_grey else self.colours
            return np.asarray(np.divide(planes, self.white, dtype=precision))
        components = np.ones((*self.colours.shape[1:], port.components), precision)
        components[..., :3] = np.divide(np.moveaxis(self.colours, 0, -1), self.white, dtype=precision)
        if port.components == 4 and self.alpha is not None:
            components[..., 3] = np.divide(self.alpha, self.white, dtype=precision)
        return components


def write_pixels(
    destination: Destination, array: Array, file: IO[bytes], inputs: Iterable[InputFile]
) -> None:
    """The pictures that the scene read lend their depth, and the first the channels that it did not take."""
    pictures = [picture for picture in inputs if isinstance(picture, PictureInput)]
    name, like = destination.name, next(iter(pictures), None)
    depth = max((picture.depth for picture in pictures), default=2)
    white = 256**depth - 1
    planes = _planes(destination, array, pictures)
    low, high = float(planes.min()), float(planes.max())
    if not (low * white >= -0.5 and high * white < white + 0.5):
        reach = "holds NaN" if np.isnan(low) else f"runs from {low:.6g} to {high:.6g}"
        raise destination.refusal(
            f"'{name}' {reach}, and pixels run from 0 to 1; clamp it in the scene, {_OTHER_WAYS}"
        )
    levels = [np.rint(np.multiply(plane, white, dtype=float)) for plane in planes]
    if like and len(levels) == 1 and like.is_grey:
        levels *= len(like.colours)
    if like and like.alpha is not None and len(levels) % 2:
        if like.alpha.shape == levels[0].shape:
            levels.append(like.alpha * float(white // like.white))
        elif like.alpha.min() == like.white:
            levels.append(np.full_like(levels[0], white))
        else:
            raise destination.refusal(
                f"'{name}' is not the size of {like.path}, whose transparency would be lost; "
                "read that as a field<vec<4xf32>, 2>"
            )
    encoder = av.VideoCodecContext.create("png", "w")
    encoder.height, encoder.width = levels[0].shape
    pixel_format = _FORMATS[len(levels), depth]
    encoder.pix_fmt, encoder.options = pixel_format, {"pred": "paeth"}
    try:
        frame = av.VideoFrame(encoder.width, encoder.height, pixel_format)
        for slots, plane in zip(_view(frame, len(levels), depth), levels, strict=True):
            slots[...] = plane
        file.writelines(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))
    except av.FFmpegError as error:
        raise destination.refusal(f"FFmpeg does not encode {array.shape}: {error.strerror}") from None


def _planes(destination: Destination, array: Array, pictures: list[PictureInput]) -> Array:
    """A batch is colour only if it can have come from a picture: a sweep over a grey one is not."""
    port = destination.port
    if len(port.shape) != 2 or port.dtype.kind == "c":
        raise destination.refusal(f"a {port.type} is not a picture; {_OTHER_WAYS}")
    planes = np.moveaxis(array, -1, -3) if port.components else array
    is_sweep = pictures and not port.components and all(picture.is_grey for picture in pictures)
    channels = [size for size in planes.shape[:-2] if size != 1]
    if not array.size or channels not in ([[]] if is_sweep else [[], [3], [4]]):
        raise destination.refusal(
            f"'{destination.name}' has the shape {array.shape}, which is not one picture; {_OTHER_WAYS}"
        )
    return planes.reshape(-1, *planes.shape[-2:])


def _decoded(path: Path) -> Array:
    """A plane for each channel."""
    data = path.read_bytes()
    if b"acTL" in data[: data.find(b"IDAT")]:
        raise KairoError(f"{path} is an animation; save one frame of it, or all of them as NPY")
    decoder = av.VideoCodecContext.create("png", "r")
    decoder.options = {"err_detect": "crccheck+explode", "max_pixels": str(_MOST_PIXELS)}
    try:
        (frame,) = [*decoder.decode(av.Packet(data)), *decoder.decode(None)]
    except (av.FFmpegError, ValueError):
        raise KairoError(
            f"cannot read {path} as an image: it is damaged or cut short, or has over {_MOST_PIXELS:,} pixels"
        ) from None
    if frame.format.name == "pal8":
        # An entry of the palette is alpha, red, green and blue, from its highest byte down.
        palette = np.frombuffer(bytes(frame.planes[1]), np.uint32, 256) >> np.array([[16], [8], [0], [24]])
        pixels: Array = palette.astype(np.uint8)[:, _view(frame, 1, 1)[0]]
        return pixels[:3] if pixels[3].min() == 255 else pixels
    if frame.format.name not in _FORMATS.values():
        frame = frame.reformat(format="gray")  # one bit a pixel
    channels, depth = next(key for key, name in _FORMATS.items() if name == frame.format.name)
    return _view(frame, channels, depth).astype(f"u{depth}", order="C")


def _view(frame: av.VideoFrame, channels: int, depth: int) -> Array:
    """Of the frame's memory, a plane for each channel."""
    plane = frame.planes[0]
    shape, strides = (channels, frame.height, frame.width), (depth, plane.line_size, channels * depth)
    return np.ndarray(shape, f">u{depth}", memoryview(plane), strides=strides)
