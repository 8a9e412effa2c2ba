"""The layers of `std/nn` against SciPy and NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from support import assert_close, noise

NN = 'import "std/nn"'


@pytest.mark.parametrize(
    ("stride", "padding", "dilation", "groups"), [(1, 0, 1, 1), (2, 1, 1, 2), (3, 2, 2, 1), (1, 1, 1, 4)]
)
def test_convolution(scene, stride, padding, dilation, groups):
    w, bias = noise(8, 4 // groups, 3, 2), noise(8)
    s = scene(
        "in x: tensor<f32>[4, H, W]",
        f'out y = conv2d(x, load("w.npy"), load("b.npy"), {stride}, {padding}, {dilation}, {groups})',
        top=NN,
        files={"w.npy": w, "b.npy": bias},
    )
    x = noise(4, 13, 21)
    padded = np.pad(x, [(0, 0), (padding, padding), (padding, padding)])
    windows = sliding_window_view(padded, (2 * dilation + 1, dilation + 1), (1, 2))
    windows = windows[:, ::stride, ::stride, ::dilation, ::dilation]
    parts = zip(np.split(w, groups), np.split(windows, groups), strict=True)
    expected = np.concatenate([np.einsum("ocpq,cijpq->oij", *part) for part in parts])
    assert_close(s(x=x)["y"], expected + bias[:, None, None])


def test_padding_takes_no_part_in_pooling(scene):
    s = scene("in x: tensor<f32>[C, H, W]", "out y = max_pool2d(x, 3, 2, 1)", top=NN)
    x = -abs(noise(2, 9, 12))
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    assert_close(s(x=x)["y"], sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2].max((3, 4)))


def test_attention_is_causal_and_masked(scene):
    s = scene(
        *(f"in {name}: tensor<f32>[2, T, 8]" for name in "qkv"),
        "in mask: tensor<f32>[T]",
        "out y = attention(q, k, v, causal=true, mask=mask)",
        top=NN,
    )
    (q, k, v), mask = noise(3, 2, 11, 8), np.float32([0, -np.inf, 2] + [0] * 8)
    scores = np.where(np.tri(11), q @ k.swapaxes(1, 2) / np.sqrt(8) + mask, -np.inf)
    assert_close(s(q=q, k=k, v=v, mask=mask)["y"], special.softmax(scores, -1) @ v)


def test_norms_and_activations(scene):
    s = scene(
        "in x: tensor<f32>[3, N]",
        "out batch = batch_norm(x, [1, 2, 3], [4, 9, 16], [2, 1, 1], 1, eps=0)",
        "out rms = rms_norm(x, eps=0)",
        "out logs = log_softmax(100 * x)",
        "out silu = silu(x)",
        'out gelu = gelu(x, approximate="tanh")',
        top=NN,
    )
    x = noise(3, 20).astype(float)
    got = s(x=x)
    assert_close(got["batch"], (x - [[1], [2], [3]]) / [[1], [3], [4]] + 1)
    assert_close(got["rms"], x / np.sqrt((x**2).mean(1, keepdims=True)))
    assert_close(got["logs"], special.log_softmax(100 * x, 1))
    assert_close(got["silu"], x * special.expit(x))
    assert_close(got["gelu"], x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_convolution_of_any_picture_with_weights_from_the_call(scene, dilation):
    s = scene(
        "in x: tensor<f32>[C, H, W]; in w: tensor<f32>[O, C, 3, 3]",
        f"out y = conv2d(x, w, padding={dilation}, dilation={dilation})",
        f"out line = conv1d(x[:, 0], w[:, :, 0], padding={dilation}, dilation={dilation})",
        top=NN,
    )
    for shape in ((1, 1, 1), (5, 7, 7), (30, 9, 40)):
        x, w = noise(2, *shape), noise(11, shape[0], 3, 3)
        padded = np.pad(x, [(0, 0), (0, 0), *[(dilation, dilation)] * 2])
        windows = sliding_window_view(padded, (2 * dilation + 1,) * 2, (2, 3))[..., ::dilation, ::dilation]
        got = s(x=x, w=w)
        assert_close(got["y"], np.einsum("ocpq,bcijpq->boij", w, windows))
        assert_close(got["line"], np.einsum("ocq,bcjq->boj", w[:, :, 0], windows[:, :, 0, :, 1]))
