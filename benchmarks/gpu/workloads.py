"""Inputs for each scene of scenes.kairo, and the same job in PyTorch, Triton and CuPy."""

import importlib
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

RATE = 48000
SECOND_DIFFERENCE = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)

Peer = Callable[..., Any]


class Optional:
    """A module that is imported when it is first used, so that a missing one costs only its own peers."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, member: str) -> Any:
        return getattr(importlib.import_module(self._name), member)


cupy, torch, torchaudio, triton_product = map(Optional, ("cupy", "torch", "torchaudio", "triton_product"))
functional, signal = Optional("torch.nn.functional"), Optional("scipy.signal")
cupy_ndimage, cupy_signal = Optional("cupyx.scipy.ndimage"), Optional("cupyx.scipy.signal")


@dataclass(frozen=True)
class Noise:
    shape: tuple[int, ...]
    dtype: str = "float32"
    band: float = 1
    """The share of the frequencies that it has."""

    def array(self, shape: tuple[int, ...]) -> np.ndarray:
        """A prime number of values, over and over, which is much quicker to make."""
        values = np.random.default_rng(shape).standard_normal((1_000_003, 2)).view(complex)[:, 0]
        if self.band < 1:
            values = np.fft.irfft(values[: int(self.band * 500_000)], len(values), norm="ortho")
        return np.resize((values if "complex" in self.dtype else values.real).astype(self.dtype), shape)


@dataclass(frozen=True)
class Workload:
    """A peer takes the inputs in their order, as its own library's arrays."""

    title: str
    inputs: Mapping[str, Noise]
    peers: Mapping[str, Peer]
    tolerance: float = 1e-4


def noise(*shape: int, dtype: str = "float32") -> Noise:
    return Noise(shape, dtype)


def later(make: Callable[[], Peer]) -> Peer:
    made = cache(make)
    return lambda *arrays: made()(*arrays)


def elementwise(*text: str) -> Peer:
    return later(lambda: cupy.ElementwiseKernel(*text))


def with_triton(function: Peer, for_cupy: Peer) -> dict[str, Peer]:
    """`torch.compile` writes and tunes the Triton kernels."""

    def compiled() -> Peer:
        # The compiler must see the modules themselves.
        globals().update(torch=importlib.import_module("torch"), functional=torch.nn.functional)
        return torch.compile(function)

    return {"PyTorch": function, "Triton": later(compiled), "CuPy": for_cupy}


def chain() -> Workload:
    fused = elementwise("T x", "T y", "y = tanh(3 * x + 1) * exp(-x * x) + sin(x)")
    peers = with_triton(lambda x: torch.tanh(3 * x + 1) * torch.exp(-x * x) + torch.sin(x), fused)
    return Workload("`tanh`, `exp` and `sin` of 2^27 values", {"x": noise(1 << 27)}, peers)


def heat() -> Workload:
    def step(u: Any) -> Any:
        p = functional.pad(u, (1, 1, 1, 1))
        return u + 0.2 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)

    def run(step: Peer, u: Any) -> Any:
        for _ in range(100):
            u = step(u)
        return u

    kernel = elementwise(
        "raw float32 u", "float32 y",
        """const int n = 8192, at = i, column = at % n;
        float around = (at >= n ? u[at - n] : 0) + (at < n * n - n ? u[at + n] : 0)
            + (column > 0 ? u[at - 1] : 0) + (column < n - 1 ? u[at + 1] : 0);
        y = u[at] + 0.2f * (around - 4 * u[at])""",
    )  # fmt: skip
    steps = with_triton(step, lambda u: kernel(u, cupy.empty_like(u)))
    peers = {name: partial(run, step) for name, step in steps.items()}
    return Workload("heat, 8192 x 8192, 100 steps", {"x": noise(8192, 8192)}, peers)


def wave() -> Workload:
    def step(u: Any, before: Any) -> Any:
        p, total = functional.pad(u, [4] * 6), 3 * SECOND_DIFFERENCE[0] * u
        for reach in range(1, 5):
            around = (
                p[tuple(slice(4 + shift * (a == axis), 516 + shift * (a == axis)) for a in range(3))]
                for axis in range(3)
                for shift in (-reach, reach)
            )
            total = total + SECOND_DIFFERENCE[reach] * sum(around)
        return 2 * u - before + 0.1 * total

    def run(step: Peer, u: Any) -> Any:
        before = u * 1
        for _ in range(20):
            u, before = step(u, before), u
        return u

    kernel = elementwise(
        "raw float32 u, float32 before", "float32 y",
        f"""const float c[] = {{{", ".join(f"{c}f" for c in SECOND_DIFFERENCE)}}};
        const int n = 512, at = i;
        float total = 3 * c[0] * u[at];
        #pragma unroll
        for (int axis = 0; axis < 3; axis++) {{
          const int stride = 1 << 9 * axis, place = at / stride % n;
          #pragma unroll
          for (int k = 1; k < 5; k++)
            total += c[k] * ((place >= k ? u[at - k * stride] : 0) +
                             (place + k < n ? u[at + k * stride] : 0));
        }}
        y = 2 * u[at] - before + 0.1f * total""",
    )  # fmt: skip
    peers = {name: partial(run, step) for name, step in with_triton(step, kernel).items()}
    return Workload("a 3-D wave, 512 cubed, order 8, 20 steps", {"x": noise(512, 512, 512)}, peers)


def blur() -> Workload:
    peers = {
        "PyTorch": lambda x, weights: functional.conv2d(x[None], weights[None, None], padding=7)[0],
        "CuPy": lambda x, weights: cupy_ndimage.correlate(x, weights, mode="constant"),
    }
    return Workload(
        "a 15 x 15 stencil, 8192 x 8192", {"x": noise(8192, 8192), "weights": noise(15, 15)}, peers
    )


def transpose() -> Workload:
    peers = with_triton(lambda x: x.T.contiguous(), lambda x: x.T.copy())
    return Workload("a transpose, 32768 x 4096", {"x": noise(32768, 4096)}, peers)


def column_sums() -> Workload:
    peers = with_triton(lambda x: x.sum(0), lambda x: x.sum(0))
    return Workload("sums down columns, 32768 x 4096", {"x": noise(32768, 4096)}, peers)


def softmax() -> Workload:
    def for_cupy(x: Any) -> Any:
        e = cupy.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    peers = with_triton(lambda x: x.softmax(-1), for_cupy)
    return Workload("softmax, 32768 x 4096", {"x": noise(32768, 4096)}, peers)


def layer_norm() -> Workload:
    def for_cupy(x: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred / cupy.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)

    peers = with_triton(lambda x: functional.layer_norm(x, x.shape[-1:]), for_cupy)
    return Workload("layer norm, 32768 x 4096", {"x": noise(32768, 4096)}, peers)


def product(name: str, dtype: str, tolerance: float) -> Workload:
    inputs = {"a": noise(4096, 4096, dtype=dtype), "b": noise(4096, 4096, dtype=dtype)}
    peers = {
        "PyTorch": operator.matmul,
        "Triton": later(lambda: triton_product.product),
        "CuPy": operator.matmul,
    }
    return Workload(f"an `{name}` product, 4096 cubed", inputs, peers, tolerance)


def attention() -> Workload:
    inputs = {name: noise(4, 16, 2048, 64, dtype="float16") for name in "qkv"}
    peers = {"PyTorch": later(lambda: functional.scaled_dot_product_attention)}
    return Workload("`f16` attention, 64 heads of 2048 x 64", inputs, peers, 1e-2)


def fft() -> Workload:
    peers = {"PyTorch": later(lambda: torch.fft.fft), "CuPy": later(lambda: cupy.fft.fft)}
    return Workload("16,384 complex FFTs of 4,096", {"x": noise(16384, 4096, dtype="complex64")}, peers)


def plane_fft() -> Workload:
    peers = {"PyTorch": later(lambda: torch.fft.fft2), "CuPy": later(lambda: cupy.fft.fft2)}
    return Workload("a complex FFT of 8192 x 8192", {"x": noise(8192, 8192, dtype="complex64")}, peers)


def equaliser() -> Workload:
    hann = cache(lambda: torch.hann_window(1024, device="cuda"))

    def with_pytorch(x: Any, gains: Any) -> Any:
        spectra = torch.stft(x, 1024, 256, window=hann(), pad_mode="constant", return_complex=True)
        return torch.istft(spectra * gains[:, None], 1024, 256, window=hann(), length=x.shape[-1])

    inputs = {"x": noise(32, 60 * RATE), "gains": noise(513)}
    return Workload("STFT, gains and inverse; 1024/256, 32 x 60 s", inputs, {"PyTorch": with_pytorch})


def long_filter() -> Workload:
    length = 60 * RATE
    peers = {
        "PyTorch": lambda x, taps: torchaudio.functional.fftconvolve(x, taps[None])[:, :length],
        "CuPy": lambda x, taps: cupy_signal.oaconvolve(x, taps[None], axes=1)[:, :length],
    }
    return Workload("FIR of 48,000 taps, 32 x 60 s", {"x": noise(32, length), "taps": noise(48000)}, peers)


def biquads() -> Workload:
    @cache
    def sections(library: str) -> Any:
        rows = [signal.butter(2, 1000 * khz, fs=RATE, output="sos")[0] for khz in range(16, 0, -2)]
        return cupy.asarray(np.float32(rows)) if library == "CuPy" else torch.asarray(np.float32(rows)).cuda()

    def with_pytorch(x: Any) -> Any:
        for row in sections("PyTorch"):
            x = torchaudio.functional.lfilter(x, row[3:], row[:3], clamp=False)
        return x

    peers = {"PyTorch": with_pytorch, "CuPy": lambda x: cupy_signal.sosfilt(sections("CuPy"), x)}
    return Workload("8 biquads, 256 channels x 10 s", {"x": noise(256, 10 * RATE)}, peers, 1e-3)


def resample() -> Workload:
    # The filters differ near the Nyquist frequency, so the signal has nothing there.
    x = Noise((32, 60 * 44100), band=0.5)
    taps = cache(lambda: cupy.asarray(signal.firwin(128 * 160 + 1, 0.95 / 160, window=("kaiser", 12)), "f"))
    sinc = 44100, RATE, "sinc_interp_kaiser", 64, 0.95, 12.0
    peers = {
        "PyTorch": later(lambda: torchaudio.transforms.Resample(*sinc).cuda()),
        "CuPy": lambda x: cupy_signal.resample_poly(x, 160, 147, axis=1, window=taps()),
    }
    return Workload("44.1 to 48 kHz, 32 channels x 60 s", {"x": x}, peers, 1e-3)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "Chain": chain,
    "Heat": heat,
    "Wave": wave,
    "Blur": blur,
    "Transpose": transpose,
    "ColumnSums": column_sums,
    "Softmax": softmax,
    "LayerNorm": layer_norm,
    "Product": partial(product, "f32", "float32", 1e-4),
    "HalfProduct": partial(product, "f16", "float16", 2e-3),
    "Attention": attention,
    "Fft": fft,
    "PlaneFft": plane_fft,
    "Equaliser": equaliser,
    "LongFilter": long_filter,
    "Biquads": biquads,
    "Resample": resample,
}
