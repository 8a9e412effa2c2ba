"""`dwt` and `idwt`, as PyWavelets has them with `mode="zero"`. They run block by block, on every device.

let bands = dwt(x, "db2")         # approximation and detail, at half the rate
out y = idwt(vec(bands[0], 0.5 * bands[1]), "db2")
"""

from dataclasses import replace

import numpy as np

from kairo_tool.api import Attribute, Clock, Mismatch, Op, Operand, Spread, Stream, Vector, hookimpl, size

KAIRO_API = 1

# Daubechies' scaling filters.
SCALING = {
    "haar": (0.7071067811865476, 0.7071067811865476),
    "db2": (0.48296291314453416, 0.8365163037378079, 0.2241438680420134, -0.12940952255126037),
    "db3": (
        0.33267055295008263, 0.8068915093110925, 0.45987750211849154,
        -0.13501102001025458, -0.08544127388202666, 0.03522629188570953,
    ),
    "db4": (
        0.2303778133088965, 0.7148465705529157, 0.6308807679298589, -0.027983769416859854,
        -0.18703481171909309, 0.030841381835560764, 0.0328830116668852, -0.010597401785069032,
    ),
}  # fmt: skip
WAVELET = Attribute("wavelet", str, default="haar", choices=tuple(SCALING))


def filters(wavelet):
    """The low-pass and its mirror, the high-pass."""
    low = np.array(SCALING[wavelet])
    return np.array([low, low[::-1] * (-1) ** np.arange(len(low))])


class Dwt(Op):
    """One level of the wavelet transform: a vector of approximation and detail, at half the rate."""

    name = "dwt"
    qualified_name = "kairo.wavelets.dwt"
    signature = (Operand("x", (Stream,), real=True), WAVELET)
    spread = Spread.NONE

    def infer(self, site, x, wavelet):
        if x.type.sample_rate % 2:
            raise Mismatch(f"dwt halves the rate, so it cannot take {x.type.sample_rate} Hz", argument="x")
        pair = replace(x.type.element, components=2)
        return replace(x.type, element=pair, sample_rate=x.type.sample_rate // 2, endless=False)

    def reference(self, run, site, x, wavelet):
        bank, x = filters(wavelet), run.ended(x, site.types["x"])
        taps = bank.shape[1]
        padded = np.pad(x, ((0, 0), (taps - 2, taps)))
        starts = 2 * np.arange((x.shape[1] + taps - 1) // 2)
        return padded[:, starts[:, None] + np.arange(taps)] @ bank.T

    def expand(self, builder, site, x, wavelet):
        bank, x = filters(wavelet), builder.ended(x)
        taps = bank.shape[1]
        clock = Clock(site.result.sample_rate, size.floor_divide(size.add(builder.length(x, 0), taps - 1), 2))
        return Vector(builder.polyphase(x, clock, row[None], 2 - taps) for row in bank)


class Idwt(Op):
    """The inverse of `dwt`. As in PyWavelets, a signal of odd length comes back with one more sample."""

    name = "idwt"
    qualified_name = "kairo.wavelets.idwt"
    signature = (Operand("bands", (Stream,)), WAVELET)
    spread = Spread.NONE

    def infer(self, site, bands, wavelet):
        if bands.type.element.components != 2:
            raise Mismatch(f"idwt needs a vector of two bands, not a {bands.type}", argument="bands")
        single = replace(bands.type.element, components=None)
        return replace(bands.type, element=single, sample_rate=2 * bands.type.sample_rate, endless=False)

    def reference(self, run, site, bands, wavelet):
        bank, bands = filters(wavelet), run.ended(bands, site.types["bands"])
        taps, count = bank.shape[1], bands.shape[1]
        total = np.zeros((len(bands), 2 * count + taps))
        for k in range(taps):
            total[:, k : k + 2 * count : 2] += bands @ bank[:, k]
        return total[:, taps - 2 : 2 * count]

    def expand(self, builder, site, bands, wavelet):
        bank = filters(wavelet)
        length = size.add(size.multiply(builder.length(bands[0], 0), 2), 2 - bank.shape[1])
        clock = Clock(site.result.sample_rate, size.maximum(length, 0))
        # Even samples take a filter's even taps, and odd samples its odd ones.
        low, high = (
            builder.polyphase(builder.ended(band), clock, row.reshape(-1, 2)[::-1].T, 0)
            for band, row in zip(bands, bank, strict=True)
        )
        return low + high


@hookimpl
def kairo_ops():
    return [Dwt(), Idwt()]
