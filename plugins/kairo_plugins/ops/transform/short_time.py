"""The short-time Fourier transform, and its inverse."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from kairo_plugins.ops.transform import rules, windows
from kairo_plugins.ops.transform.rules import NORM
from kairo_plugins.ops.transform.spare_frame import spare_count, with_spare_frame
from kairo_tool.api import (
    I64,
    LEAST_WEIGHT,
    Attribute,
    Builder,
    Clock,
    Complex,
    Mismatch,
    Node,
    Op,
    Operand,
    Pace,
    Run,
    Scalar,
    Site,
    Size,
    Spectrum,
    Spread,
    Stream,
    Tensor,
    Type,
    Unit,
    Value,
    clock_of,
    constant,
    construct,
    size,
)

LONGEST_FRAME = 2**22
HOP = Attribute("hop", int, unit=Unit.SAMPLES)
_WINDOW = windows.attribute("hann")
_CENTER = Attribute("center", bool, default=True)


def check_sizes(op: str, **sizes: int) -> None:
    for name, samples in sizes.items():
        if not 1 <= samples <= LONGEST_FRAME:
            raise Mismatch(
                f"'{name}' of {op} must be from 1 to {LONGEST_FRAME:,}, not {samples}", argument=name
            )


def _scale(norm: str, n_fft: int, inverse: bool) -> float:
    return float(rules.scale(norm, constant(n_fft, I64), inverse).value)


class Stft(Op):
    """Every whole frame of `n_fft` samples, `hop` apart, windowed, through `numpy.fft.rfft`: a tensor of
    frames by `n_fft // 2 + 1` bins. If `center`, `n_fft // 2` samples are first added at both ends, as
    by `numpy.pad`. An open stream hands each frame over soon after its last sample has come."""

    name = "stft"
    qualified_name = "kairo.transform.stft"
    signature = (
        Operand("x", (Stream,), real=True),
        Attribute("n_fft", int, unit=Unit.SAMPLES),
        HOP,
        _WINDOW,
        _CENTER,
        Attribute("pad", str, default="zero", choices=("zero", "reflect")),
        NORM,
        Attribute("spare_reach", int, default=None, internal=True),
        Attribute("spare_least", int, default=None, internal=True),
    )
    dialect_names = {"hop_length": "hop"}  # noqa: RUF012
    spread = Spread.NONE

    def infer(
        self,
        site: Site,
        x: Value,
        n_fft: int,
        hop: int,
        window: str,
        center: bool,
        pad: str,
        norm: str,
        *spare: Any,
    ) -> Tensor:
        check_sizes("stft", n_fft=n_fft, hop=hop)
        stream: Stream = site.types["x"]
        if stream.domain != "time":
            raise Mismatch(
                f"stft needs a stream in the time domain, not the {stream.domain} domain", argument="x"
            )
        element = rules.transformed("stft", stream, False, True, None).element
        spectrum = rules.spectrum_of(True, norm=norm, window=window, center=center)
        spectrum = replace(spectrum, n_fft=n_fft, sample_rate=stream.sample_rate, signal=x)
        return Tensor(element, (None, n_fft // 2 + 1), Fraction(stream.sample_rate, hop), spectrum=spectrum)

    def reference(
        self,
        run: Run,
        site: Site,
        x: np.ndarray,
        n_fft: int,
        hop: int,
        window: str,
        center: bool,
        pad: str,
        norm: Any,
        *spare: Any,
    ) -> np.ndarray:
        x, margin = run.ended(x, site.types["x"]), n_fft // 2 * center
        zeros = hop * int(spare_count(x.shape[1], hop, *spare) == 1)
        x = np.pad(x, ((0, 0), (margin, margin)), "reflect" if pad == "reflect" else "constant")
        x = np.pad(x, ((0, 0), (0, zeros)))
        starts = np.arange(0, x.shape[1] - n_fft + 1, hop)
        return np.fft.rfft(
            x[:, starts[:, None] + np.arange(n_fft)] * windows.values(window, n_fft), norm=norm
        )

    def expand(
        self,
        builder: Builder,
        site: Site,
        x: Node,
        n_fft: int,
        hop: int,
        window: str,
        center: bool,
        pad: str,
        norm: str,
        *spare: Any,
    ) -> Complex:
        # A flow's steps each need all of the step before.
        x, reflects = builder.whole(x) if builder.in_flow else x, center and pad == "reflect"
        if reflects:
            builder.require(size.less(0, builder.length(x, 0)), "stft cannot reflect an empty stream")
        extra = spare_count(builder.length(x, 0), hop, *spare)
        frames = builder.frames(x, n_fft, hop, n_fft // 2 * center, "mirror" if reflects else "zero", extra)
        weights = windows.values(window, n_fft) * _scale(norm, n_fft, inverse=False)
        return builder.rfft(frames * builder.table(weights, x.dtype), n_fft)


class Istft(Op):
    """`numpy.fft.irfft` of each frame, windowed, added up `hop` apart, and divided by the sum of the squared
    windows; 0 where that is under 1e-10. If `center`, the first `n_fft // 2` samples are dropped. The result
    is cut or filled with zeros to `length`, a number or a stream to be as long as. `n_fft`, `length`,
    `window`, `center` and `norm` default to those of the `stft` that `s` comes from. Without one, the first
    two are `2 (bins - 1)` and all that the frames cover, less as many samples at the end as were dropped at
    the start. Where only the edge of the last window would cover the end, it works from one more frame."""

    name = "istft"
    qualified_name = "kairo.transform.istft"
    signature = (
        Operand("s", (Tensor,)),
        HOP,
        _WINDOW,
        Attribute("n_fft", int, default=None, unit=Unit.SAMPLES),
        _CENTER,
        Operand("length", (Scalar, Stream), default=None, unit=Unit.SAMPLES, precise=True),
        NORM,
        # If `s` has a spare frame: the frames without it, beyond which the result is 0.
        Operand("whole_frames", (Tensor,), default=None, internal=True),
    )
    custom_form = ("s", "hop", "window", "length", "whole_frames")
    dialect_names = {"hop_length": "hop"}  # noqa: RUF012
    spread = Spread.NONE
    takes_frames = True

    def resolve(self, given: dict[str, Any], written: Type | None) -> tuple[Op, dict[str, Any]]:
        s = given.get("s")
        if not isinstance(s, Value) or not isinstance(s.type, Tensor):
            return self, given
        bins, spectrum = s.type.shape[-1], s.type.spectrum or Spectrum()
        n_fft = spectrum.n_fft or (2 * (bins - 1) if isinstance(bins, int) else None)
        given = {"n_fft": n_fft, "length": spectrum.signal} | rules.with_inherited(self, given)
        hop, window = construct.whole_number(given.get("hop")) or 0, given.get("window", "hann")
        is_valid = hop > 0 and window in _WINDOW.choices
        if is_valid and given["length"] is not None and (spare := with_spare_frame(s, hop, window)):
            given["s"], given["whole_frames"] = spare
        return self, given

    def infer(
        self,
        site: Site,
        s: Value,
        hop: int,
        window: str,
        n_fft: int | None,
        center: bool,
        length: Value | None,
        *unused: Any,
    ) -> Stream:
        if s.type.rank != 2 or s.type.element.components:
            raise Mismatch(f"istft needs a tensor of frames by bins, not a {s.type}", argument="s")
        if n_fft is None:
            raise Mismatch("istft needs 'n_fft' where the number of bins is given at run time", argument="s")
        check_sizes("istft", n_fft=n_fft, hop=hop)
        squares = np.pad(windows.values(window, n_fft) ** 2, (0, -n_fft % hop))
        if squares.reshape(-1, hop).sum(axis=0).min() < LEAST_WEIGHT:
            message = f"a hop of {hop} leaves gaps between {window} windows of {n_fft} samples"
            raise Mismatch(message, "take a shorter hop, such as a quarter of n_fft", "hop")
        if length and isinstance(length.type, Scalar):
            rules.whole_number(length, "length", "istft", 0, 2**40)
        rate = (s.type.spectrum and s.type.spectrum.sample_rate) or site.sample_rate
        return Stream(rules.transformed("istft", s.type, True, False, None).element, rate)

    def lookahead(self, site: Site, *arguments: Any) -> float:
        return rules.duration(arguments[-3], site.result)

    def reference(
        self,
        run: Run,
        site: Site,
        s: np.ndarray,
        hop: int,
        window: str,
        n_fft: int,
        center: bool,
        length: np.ndarray | None,
        norm: Any,
        whole_frames: np.ndarray | None,
    ) -> np.ndarray:
        weights, margin, covered = (
            windows.values(window, n_fft),
            n_fft // 2 * center,
            (s.shape[1] - 1) * hop + n_fft,
        )
        if length is None:
            wanted = max(covered - 2 * margin, 0) if s.shape[1] else 0
        elif isinstance(site.types["length"], Stream):
            wanted = run.ended(length, site.types["length"]).shape[1]
        else:
            wanted = int(length.flat[0])
        total, squares = (
            np.zeros((len(s), max(covered, margin + wanted))),
            np.zeros(max(covered, margin + wanted)),
        )
        for k, frame in enumerate(np.fft.irfft(s, n_fft, norm=norm).swapaxes(0, 1)):
            total[:, k * hop : k * hop + n_fft] += frame * weights
            squares[k * hop : k * hop + n_fft] += weights**2
        if whole_frames is not None:
            squares[(whole_frames.shape[1] - 1) * hop + n_fft :] = 0
        return np.asarray(np.where(squares < LEAST_WEIGHT, 0, total / squares)[:, margin : margin + wanted])

    def expand(
        self,
        builder: Builder,
        site: Site,
        s: Node | Complex,
        hop: int,
        window: str,
        n_fft: int,
        center: bool,
        length: Any,
        norm: str,
        whole_frames: Complex | None,
    ) -> Node:
        z, rate, margin = rules.as_complex(s, site.result), site.result.sample_rate, n_fft // 2 * center
        count, bins = builder.length(z.real, 0), builder.length(z.real, 1)
        builder.require(
            size.equal(bins, n_fft // 2 + 1),
            f"istft with an n_fft of {n_fft} needs {n_fft // 2 + 1} bins, not %ld",
            bins,
        )

        def covered_by(number: Size) -> Size:
            return size.select(size.less(0, number), size.add(size.multiply(number, hop), n_fft - hop), 0)

        covered = covered_by(count)
        frames = clock_of(z.real.space)
        streams = frames and frames.rate * hop == rate and frames.pace is Pace.LIVE and not builder.in_flow

        wanted: Size = size.maximum(size.add(covered, -2 * margin), 0)
        if isinstance(site.types["length"], Stream):
            wanted = builder.length(length if isinstance(length, Node) else length[0], 0)
        elif length is not None:
            wanted = builder.size_of(length, "'length' of istft")
            builder.require(size.less(-1, wanted), "istft cannot give %ld samples", wanted)
        # Blocks can be handed over only if the result is sure to go on for as long as they do.
        keeps_up = isinstance(site.types["length"], Stream) and site.types["length"].sample_rate == rate
        pace = Pace.LIVE if streams and keeps_up else Pace.WHOLE

        rows = builder.irfft(z, n_fft) * _scale(norm, n_fft, inverse=True)
        padded = Clock(rate, size.maximum(covered, size.add(wanted, margin)), pace)
        total = builder.overlap_add(rows, windows.values(window, n_fft), hop, padded)
        if whole_frames is None or (hop <= margin + 1 and keeps_up):
            return builder.tick(total, Clock(rate, wanted, pace), margin)
        kept = size.maximum(size.add(covered_by(builder.length(whole_frames.real, 0)), -margin), 0)
        return builder.extended(
            builder.tick(total, Clock(rate, size.minimum(wanted, kept), pace), margin), wanted
        )
