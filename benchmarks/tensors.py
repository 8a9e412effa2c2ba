"""Matrix products, dense and sparse, against NumPy's OpenBLAS."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy import sparse

import kairo_tool
from harness import Result, race
from kairo_plugins.stages.spa.analysis import analyse
from kairo_tool.engine.plugins import load_plugins
from kairo_tool.ir.mlir.reader import read_scenes
from kairo_tool.runtime import Scene

SIZE, HIDDEN, BATCH = 1024, 4096, 512
CALLS = 10
"""In a run. A single call is shorter than the time that a sleeping processor takes to come up to speed."""
RANDOM = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def half_of(length: int) -> np.ndarray:
    return RANDOM.permutation(length) < length // 2


def built(statements: str, **constants: np.ndarray) -> Scene:
    with TemporaryDirectory() as folder:
        for name, array in constants.items():
            np.save(path := Path(folder, f"{name}.npy"), array)
            statements = f'let {name} = load("{path}")\n{statements}'
        return kairo_tool.compile(f"scene S {{\n{statements}\n}}", device="cpu")["S"]


def against_numpy(
    workload: str, scene: Scene, peer: Callable[..., np.ndarray], target: float | None, **arguments: Any
) -> Result:
    """Both write to arrays that are already in memory."""
    ours, theirs = (scene(**arguments)["y"] for _ in range(2))

    def kairo() -> np.ndarray:
        return [scene(**arguments, out={"y": ours})["y"] for _ in range(CALLS)][-1]

    peers = {"OpenBLAS": lambda: [peer(theirs) for _ in range(CALLS)][-1]}
    return race(f"{workload}, {CALLS} times", kairo, peers, target)


def squares() -> Iterator[Result]:
    a, b = noise(SIZE, SIZE), noise(SIZE, SIZE)

    def scene(of_a: str = "", of_b: str = "") -> Scene:
        return built(
            f"in a: tensor<f32>[{SIZE}, {SIZE}]{of_a}; in b: tensor<f32>[{SIZE}, {SIZE}]{of_b}; out y = a @ b"
        )

    def peer(y: np.ndarray) -> np.ndarray:
        return np.matmul(a, b, out=y)

    yield against_numpy("dense 1024 x 1024 x 1024", scene(), peer, 0.8, a=a, b=b)
    rows, columns = half_of(SIZE), half_of(SIZE)
    a[~rows], b[:, ~columns] = 0, 0
    patterns = ("".join(map(str, mask.astype(int))) for mask in (rows, columns))
    halved = scene(
        *(f'({name}="{pattern}")' for name, pattern in zip(("rows", "cols"), patterns, strict=True))
    )
    yield against_numpy(
        "half the rows and columns", halved, peer, 3, a=a, b=b, options={"check_promises": False}
    )
    yield against_numpy("the same with promises checked", halved, peer, None, a=a, b=b)


def network() -> Result:
    x, first, second = (
        noise(BATCH, SIZE),
        noise(SIZE, HIDDEN) * half_of(HIDDEN),
        noise(HIDDEN, SIZE) * half_of(HIDDEN)[:, None],
    )
    scene = built(
        f"in x: tensor<f32>[M, {SIZE}]; out y = relu(x @ first) @ second", first=first, second=second
    )
    hidden = np.empty((BATCH, HIDDEN), np.float32)

    def peer(y: np.ndarray) -> np.ndarray:
        return np.matmul(np.maximum(np.matmul(x, first, out=hidden), 0, out=hidden), second, out=y)

    return against_numpy("pruned 1024-4096-1024 network", scene, peer, 3, x=x)


def block_sparse() -> Result:
    kept = RANDOM.random((SIZE // 16, SIZE // 16)) < 0.25
    x, weights = noise(SIZE, SIZE), noise(SIZE, SIZE) * kept.repeat(16, 0).repeat(16, 1)
    scene = built(f"in x: tensor<f32>[M, {SIZE}]; out y = x @ weights", weights=weights)
    return against_numpy(
        "a quarter of 16 x 16 tiles", scene, lambda y: np.matmul(x, weights, out=y), None, x=x
    )


def scattered() -> Iterator[Result]:
    x, weights = noise(128, SIZE), noise(SIZE, SIZE) * (RANDOM.random((SIZE, SIZE)) < 0.1)
    scene = built(f"in x: tensor<f32>[M, {SIZE}]; out y = x @ weights", weights=weights)
    workload, out = "90% scattered zeros, 128 rows", {"y": scene(x=x)["y"]}
    yield against_numpy(workload, scene, lambda y: np.matmul(x, weights, out=y), 2.5, x=x)
    # SciPy is fastest with the weights on the left, and is spared the transposition of `x`.
    matrix, columns = sparse.csr_array(weights.T), np.ascontiguousarray(x.T)
    peers = {"scipy.sparse": lambda: [(matrix @ columns).T for _ in range(CALLS)][-1]}
    yield race("the same", lambda: [scene(x=x, out=out)["y"] for _ in range(CALLS)][-1], peers, 1)


def analysis() -> Result:
    def seconds(count: int) -> float:
        type_, ops = "tensor<256x256xf32>", ("tensor.matmul", "add", "mul", "max")
        body = (
            f'%{k + 1} = "kairo.{ops[k % 4]}"(%{k}, %w) : ({type_}, {type_}) -> {type_}' for k in range(count)
        )
        masks = "{sparseflow.n = 2, sparseflow.m = 4}"
        head = f"func.func @f(%0: {type_} {masks}, %w: {type_} {masks}) -> {type_}"
        text = f"{head} {{ {' '.join(body)} return %{count} : {type_} }}"
        (scene,) = read_scenes(text, load_plugins(Path(), {}).ops, {"audio": 48000}, file="f.mlir")
        times = []
        for _ in range(5):
            start = time.perf_counter()
            analyse(scene)
            times.append(time.perf_counter() - start)
        return min(times)

    few, many = seconds(1000), seconds(10_000)
    return Result(
        "analysis of 10,000 ops over that of 1,000",
        many / few,
        "x",
        12,
        True,
        f"{few:.2f} s and {many:.2f} s",
    )


def results() -> Iterator[Result]:
    yield from squares()
    yield network()
    yield block_sparse()
    yield from scattered()
    yield analysis()
