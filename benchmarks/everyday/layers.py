"""Layers of neural networks."""

import jax
import numpy as np
import torch
from torch.nn import functional

from everyday import halide_pipelines
from everyday.program import frameworks, noise, program, pytorch, xla

SIZES = ((256, 512), (4096, 4096))
ROWS = "in x: tensor<f32>[M, N]\n"


@program(
    ROWS + "out y = softmax(x)",
    ROWS + "let top[i] = max[j](x[i, j]); let e[i, j] = exp(x[i, j] - top[i])\n"
    "let total[i] = sum[j](e[i, j]); out y[i, j] = e[i, j] / total[i]",
    sizes=SIZES,
)
def softmax(m, n):
    peers = {
        "PyTorch": pytorch(lambda x: x.softmax(-1)),
        "XLA": xla(jax.nn.softmax),
        "Halide": lambda x: halide_pipelines.softmax(x, np.empty_like(x)),
    }
    return {"x": 3 * noise(m, n)}, peers


@program(ROWS + "in w: tensor<f32>[N]; in b: tensor<f32>[N]; out y = layer_norm(x, w, b)", sizes=SIZES)
def layer_norm(m, n):
    peers = {
        "PyTorch": pytorch(lambda x, w, b: functional.layer_norm(x, [n], w, b)),
        "XLA": xla(lambda x, w, b: jax.nn.standardize(x, epsilon=1e-5) * w + b),
    }
    return {"x": noise(m, n), "w": noise(n), "b": noise(n, seed=1)}, peers


@program(
    ROWS + "in labels: tensor<i32>[M]; let logs = log_softmax(x); out y = -mean[i](logs[i, labels[i]])",
    sizes=SIZES,
)
def cross_entropy(m, n):
    peers = {
        "PyTorch": pytorch(lambda x, labels: functional.cross_entropy(x, labels.long())),
        "XLA": xla(lambda x, labels: -jax.nn.log_softmax(x)[np.arange(m), labels].mean()),
    }
    return {"x": noise(m, n), "labels": np.random.default_rng(0).integers(0, n, m, np.int32)}, peers


@program(
    "in q: tensor<f32>[H, T, D]; in k: tensor<f32>[H, T, D]; in v: tensor<f32>[H, T, D]\n"
    "out y = attention(q, k, v)",
    sizes=((4, 128, 32), (8, 2048, 64)),
)
def attention(*shape):
    peers = {
        "PyTorch": pytorch(
            lambda q, k, v: functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]
        ),
        "XLA": xla(lambda q, k, v: jax.nn.softmax(q @ k.swapaxes(1, 2) / shape[2] ** 0.5) @ v),
    }
    return dict(zip("qkv", noise(3, *shape), strict=True)), peers


@program(
    ROWS + "in up: tensor<f32>[H, N]; in down: tensor<f32>[N, H]; out y = linear(gelu(linear(x, up)), down)",
    sizes=((32, 128, 512), (1024, 768, 3072)),
)
def perceptron(m, n, hidden):
    peers = {
        "PyTorch": pytorch(
            lambda x, up, down: functional.linear(functional.gelu(functional.linear(x, up)), down)
        ),
        "XLA": xla(lambda x, up, down: jax.nn.gelu(x @ up.T, False) @ down.T),
    }
    return {"x": noise(m, n), "up": noise(hidden, n) / n**0.5, "down": noise(n, hidden)}, peers


@program(ROWS + "in w: tensor<f32>[K, N]; out y = linear(x, w)", sizes=((1, 300, 400), (1, 4000, 5000)))
def one_row(m, n, count):
    return {"x": noise(m, n), "w": noise(count, n)}, frameworks(lambda _, x, w: x @ w.T)


def _weights(*shape):
    """The same for Kairo, which makes them at build time."""
    return np.float32(np.sin(np.arange(np.prod(shape)))).reshape(shape)


@program(
    "in x: tensor<f32>[M, 1024]; out y = x @ f32(reshape(sin(arange(1024 * 1024)), [1024, 1024]))",
    sizes=((1,), (8,)),
)
def constant_weights(m):
    w = _weights(1024, 1024)
    peers = frameworks(lambda _, x, w: x @ w)
    return {"x": noise(m, 1024)}, {name: lambda x, peer=peer: peer(x, w) for name, peer in peers.items()}


def _convolutions(groups):
    def in_xla(x, w):
        return jax.lax.conv_general_dilated(x[None], w, (1, 1), "SAME", feature_group_count=groups)[0]

    return {
        "PyTorch": pytorch(lambda x, w: functional.conv2d(x[None], w, padding=1, groups=groups)[0]),
        "XLA": xla(in_xla),
    }


@program(
    "in x: tensor<f32>[C, H, W]; in w: tensor<f32>[O, C, 3, 3]; out y = conv2d(x, w, padding=1)",
    sizes=((32, 28), (64, 224)),
)
def convolution(channels, side):
    return {"x": noise(channels, side, side), "w": noise(channels, channels, 3, 3)}, _convolutions(1)


@program(
    "in x: tensor<f32>[64, H, W]; in w: tensor<f32>[64, 1, 3, 3]; out y = conv2d(x, w, padding=1, groups=64)",
    sizes=((40,), (400,)),
)
def depthwise(side):
    return {"x": noise(64, side, side), "w": noise(64, 1, 3, 3)}, _convolutions(64)


@program("in x: tensor<f32>[C, H, W]; out y = max_pool2d(x, 3, 2, 1)", sizes=((32, 56), (64, 448)))
def pooling(channels, side):
    def in_xla(x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 3, 3), (1, 2, 2), ((0, 0), (1, 1), (1, 1)))

    peers = {"PyTorch": pytorch(lambda x: torch.max_pool2d(x, 3, 2, 1)), "XLA": xla(in_xla)}
    return {"x": noise(channels, side, side)}, peers
