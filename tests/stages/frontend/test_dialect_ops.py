"""The field and transform ops in their custom form: each is read, written back, built and run."""

import numpy as np
import pytest
from scipy import ndimage, signal

from kairo_tool.ir.mlir.writer import write_scene
from support import assert_close, noise

TYPES = {
    "STREAM": "!kairo.stream<f32>",
    "SPECTRUM": "!kairo.stream<complex<f32>>",
    "FIELD": "!kairo.field<f32, 2>",
    "VECTORS": "!kairo.field<vec<2xf32>, 2>",
    "PLANE": "!kairo.field<complex<f32>, 2>",
    "FRAMES": "tensor<?x?xcomplex<f32>>",
    "BUFFER": "memref<?xf32>",
}
x, u, weights, state = noise(100), noise(6, 9), noise(9, seed=1), noise(2, seed=2)
b, a = signal.butter(2, 0.3)
FIELDS = """
func.func @F(%u: FIELD, %v: VECTORS, %weights: BUFFER) -> (FIELD, FIELD, FIELD, FIELD, f32, PLANE) {
  %size = arith.constant 4 : index
  %half = arith.constant 0.5 : f32
  %radius = arith.constant 1 : i32
  %new = kairo.field.create %size, %half, %half {boundary = "periodic"} : index, f32, f32 -> FIELD
  %custom = kairo.field.stencil %u, %radius, %weights : FIELD, i32, BUFFER -> FIELD
  %named = kairo.field.stencil %u {stencil_type = "laplacian"} : FIELD -> FIELD
  %moved = kairo.field.advect %u, %v, %half, "semi_lagrangian" : FIELD, VECTORS, f32, string -> FIELD
  %top = kairo.field.reduce %u {reduction_op = "max"} : FIELD -> f32
  %k = kairo.transform.fft2d %u, "backward" : FIELD -> PLANE
  return %new, %custom, %named, %moved, %top, %k : FIELD, FIELD, FIELD, FIELD, f32, PLANE
}"""
TRANSFORMS = """
func.func @F(%x: STREAM) -> (SPECTRUM, STREAM, STREAM) {
  %n_fft = arith.constant 16 : i32
  %hop = arith.constant 4 : i32
  %spectrum = kairo.transform.fft %x, "hann", "ortho" : STREAM -> SPECTRUM
  %windowed = kairo.transform.ifft %spectrum, "ortho" : SPECTRUM -> STREAM
  %frames = kairo.transform.stft %x, %n_fft, %hop, "hann" {center = true} : STREAM, i32, i32, string -> FRAMES
  %again = kairo.transform.istft %frames, %hop, "hann" : FRAMES, i32, string -> STREAM
  return %spectrum, %windowed, %again : SPECTRUM, STREAM, STREAM
}"""
FILTERS = """
func.func @F(%x: STREAM, %ba: BUFFER, %taps: BUFFER, %state: BUFFER) -> (STREAM, STREAM, STREAM) {
  %iir = kairo.stream.filter %x, %ba, %state {order = 2, type = "iir"} : STREAM, BUFFER, BUFFER -> STREAM
  %fir = kairo.stream.filter %x, %taps, %state {order = 8, type = "fir"} : STREAM, BUFFER, BUFFER -> STREAM
  %any = kairo.stream.filter %x, %taps, %state : STREAM, BUFFER, BUFFER -> STREAM
  return %iir, %fir, %any : STREAM, STREAM, STREAM
}"""
CASES = {
    "fields": (
        FIELDS,
        [u, np.broadcast_to([2, 0], (6, 9, 2)), weights],
        [
            np.full((4, 4), 0.5),
            ndimage.correlate(u, weights.reshape(3, 3), mode="nearest"),
            ndimage.laplace(u, mode="nearest"),
            u[[0, 0, 1, 2, 3, 4]],
            u.max(),
            np.fft.fft2(u),
        ],
    ),
    "transforms": (
        TRANSFORMS,
        [x],
        [np.fft.fft(windowed := x * signal.get_window("hann", 100), norm="ortho"), windowed, x],
    ),
    "filters": (
        FILTERS,
        [x, np.r_[b, a], weights, state],
        [signal.lfilter(b, a, x, zi=state)[0], *[signal.lfilter(weights, 1, x) + np.pad(state, (0, 98))] * 2],
    ),
}


def spelled(text):
    for word, type_ in TYPES.items():
        text = text.replace(word, type_)
    return text


@pytest.mark.parametrize("case", CASES)
def test_ops_run(build, device, case):
    text, arguments, expected = CASES[case]
    scene = build(spelled(text), device, main="f.mlir")
    results = scene(**{f"arg{k}": argument for k, argument in enumerate(arguments)})
    for got, wanted in zip(results.values(), expected, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("case", CASES)
def test_ops_round_trip(read, case):
    written = write_scene(read(spelled(CASES[case][0]), main="f.mlir")).text
    assert write_scene(read(written, main="f.mlir")).text == written
