"""Transforms."""

import ducc0
import numpy as np
import torch

from everyday.program import frameworks, noise, plain, program, pytorch
from harness import THREADS

ORTHO = {"inorm": 1, "nthreads": THREADS}


def _complex_noise(*shape):
    return noise(*shape, 2).view(np.complex64)[..., 0]


def _forward():
    peers = frameworks(lambda xp, x: xp.fft.fft(x, norm="ortho"))
    return peers | {"ducc0": plain(lambda x: ducc0.fft.c2c(x, axes=[-1], **ORTHO))}


@program("in x: tensor<complex<f32>>[N]; out y = fft(x)", sizes=((1 << 14,), (1 << 22,)))
def long_fft(n):
    return {"x": _complex_noise(n)}, _forward()


@program("in x: tensor<complex<f32>>[M, N]; out y = fft(x)", sizes=((1000, 64), (100000, 64)))
def short_ffts(m, n):
    return {"x": _complex_noise(m, n)}, _forward()


@program("in x: tensor<f32>[M, N]; out y = abs(rfft(x)) ** 2", sizes=((100, 1000), (8000, 1000)))
def power_spectra(m, n):
    def power(spectrum):
        return spectrum.real**2 + spectrum.imag**2

    peers = frameworks(lambda xp, x: power(xp.fft.rfft(x, norm="ortho")))
    return {"x": noise(m, n)}, peers | {"ducc0": plain(lambda x: power(ducc0.fft.r2c(x, axes=[-1], **ORTHO)))}


@program(
    """in x: field<f32, 2>; in gains: tensor<f32>[N]
    out y = ifft2d(fft2d(x) * gains[:, none], real=true)""",
    sizes=((256, 256), (2048, 2048)),
)
def plane_and_back(m, n):
    def in_ducc(x, gains):
        spectrum = ducc0.fft.r2c(x, **ORTHO)
        spectrum *= gains[:, None]
        return ducc0.fft.c2r(spectrum, lastsize=n, forward=False, allow_overwriting_input=True, **ORTHO)

    peers = {
        "PyTorch": pytorch(lambda x, gains: torch.fft.irfft2(torch.fft.rfft2(x) * gains[:, None])),
        "ducc0": plain(in_ducc),
    }
    return {"x": noise(m, n), "gains": np.float32(np.cos(2 * np.pi * np.arange(m) / m))}, peers


@program("in x: tensor<f32>[M, N]; out y = dct(x)", sizes=((200, 512), (16000, 512)))
def cosine_transform(m, n):
    return {"x": noise(m, n)}, {"ducc0": plain(lambda x: ducc0.fft.dct(x, 2, axes=[-1], **ORTHO))}
