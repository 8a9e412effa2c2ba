"""The example models against PyTorch and ONNX Runtime. Their `check.py` scripts fetch the weights."""

import ctypes
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import timm
import torch
from safetensors.numpy import load_file
from transformers import AutoModel, WhisperFeatureExtractor, WhisperModel

from harness import THREADS, Result, race
from kairo_tool import runtime

MODELS = Path(__file__).parents[1] / "examples/models"
RANDOM = np.random.default_rng(0)
LSTM_IN_C = """
#include <math.h>
static float sigmoid(float x) { return 1 / (1 + expf(-x)); }
void lstm(long n, const float *restrict x, float *restrict y, const float *restrict wx,
          const float (*restrict wh)[80], const float *restrict bias, const float *restrict head) {
  float h[20] = {0}, c[20] = {0}, g[80];
  for (long t = 0; t < n; t++) {
    for (int j = 0; j < 80; j++) g[j] = wx[j] * x[t] + bias[j];
    for (int k = 0; k < 20; k++) for (int j = 0; j < 80; j++) g[j] += h[k] * wh[k][j];
    for (int j = 0; j < 20; j++) c[j] = sigmoid(g[20 + j]) * c[j] + sigmoid(g[j]) * tanhf(g[40 + j]);
    for (int j = 0; j < 20; j++) h[j] = sigmoid(g[60 + j]) * tanhf(c[j]);
    y[t] = x[t] + head[20];
    for (int j = 0; j < 20; j++) y[t] += h[j] * head[j];
  }
}
"""


def built(name: str, most_seconds: float) -> tuple[runtime.Scene, list[Result]]:
    """With an empty cache."""
    with TemporaryDirectory() as cache:
        start, command = time.perf_counter(), [sys.executable, "-m", "kairo_tool", "build", "--target", "cpu"]
        environment = os.environ | {"KAIRO_CACHE_DIR": cache}
        # A process of its own measures it, since a child of this one would start as large.
        measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
        measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        printed = subprocess.check_output(
            [sys.executable, "-c", measure, *command], cwd=MODELS / name, env=environment
        )
    (scene,) = runtime.load(MODELS / name / "build", device="cpu").values()
    return scene, [
        Result(f"{name}: build", time.perf_counter() - start, "s", most_seconds, True),
        Result(f"{name}: its memory", int(printed.split()[-1]) / 2**20, "GB", 2, True),
    ]


def amplifier() -> Iterator[Result]:
    scene, building = built("amplifier", 5)
    yield from building
    x, weights = (
        np.float32(0.3 * RANDOM.standard_normal(48000)),
        load_file(MODELS / "amplifier/model.safetensors"),
    )
    with TemporaryDirectory() as folder:
        command = ["cc", "-xc", "-", "-O3", "-march=native", "-ffast-math", "-shared", "-fPIC", "-lm"]
        subprocess.run([*command, "-o", f"{folder}/lstm.so"], input=LSTM_IN_C, text=True, check=True)
        library = ctypes.CDLL(f"{folder}/lstm.so")
    arrays = (
        x, np.empty_like(x), weights["lstm.weight_ih_l0"], weights["lstm.weight_hh_l0"].T.copy(),
        weights["lstm.bias_ih_l0"] + weights["lstm.bias_hh_l0"],
        np.append(weights["head.weight"], weights["head.bias"]),
    )  # fmt: skip

    def in_c() -> np.ndarray:
        library.lstm(ctypes.c_long(len(x)), *(ctypes.c_void_p(array.ctypes.data) for array in arrays))
        return arrays[1]

    def in_blocks() -> np.ndarray:
        stream = scene.open()
        return np.concatenate([stream.process(x=block)["y"] for block in x.reshape(-1, 64)])

    yield race("amplifier: 1 s in one call", lambda: scene(x=x)["y"], {"C": in_c}, None)
    yield race("amplifier: in blocks of 64, from Python", in_blocks, {"C, in one call": in_c}, None)


class _Function(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.model, self.forward = model, function


def peers(
    model: torch.nn.Module, function: Callable[[torch.Tensor], torch.Tensor], given: Callable[[], np.ndarray]
) -> dict[str, Callable[[], np.ndarray]]:
    """`function` runs the model. ONNX Runtime gets it exported for just this shape."""
    options, exported = onnxruntime.SessionOptions(), io.BytesIO()
    options.intra_op_num_threads = THREADS
    torch.onnx.export(
        _Function(model, function).eval(), (torch.tensor(given()),), exported, input_names=["x"], dynamo=False
    )
    session = onnxruntime.InferenceSession(exported.getvalue(), options)
    return {
        "PyTorch": torch.inference_mode()(lambda: function(torch.tensor(given())).numpy()),
        "ONNX Runtime": lambda: session.run(None, {"x": given()})[0],
    }


def _growth(run: Callable[[], object]) -> float:
    """By how many MB the process's resident memory rises at most."""

    def peak() -> int:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = peak()
    run()
    return (peak() - before) / 1024


def contest(
    workload: str, ours: Callable[[], np.ndarray], others: dict[str, Callable[[], np.ndarray]]
) -> Iterator[Result]:
    """The memory is that of a first call with these shapes, in which Kairo's weights may be paged in too."""
    yield Result(f"{workload}: memory", _growth(ours), "MB", round(_growth(others["PyTorch"])), True)
    yield race(workload, ours, others, 1)


def minilm() -> Iterator[Result]:
    scene, building = built("minilm", 45)
    yield from building
    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()

    def embedding(ids: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(model(ids).last_hidden_state.sum(1))

    def compared(shape: tuple[int, int]) -> Iterator[Result]:
        ids, mask = RANDOM.integers(1000, 30000, shape, np.int32), np.ones(shape, np.int32)
        others = peers(model, embedding, lambda: ids)
        return contest(f"minilm: {shape} tokens", lambda: scene(ids=ids, mask=mask)["embedding"], others)

    for shape in ((1, 16), (1, 128), (16, 128)):
        yield from compared(shape)


def resnet() -> Iterator[Result]:
    scene, building = built("resnet", 45)
    yield from building
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))

    def compared(shape: tuple[int, ...]) -> Iterator[Result]:
        x = RANDOM.random(shape, np.float32)
        others = peers(model, lambda picture: model((picture - mean) / deviation), lambda: x)
        return contest(f"resnet: {shape}", lambda: scene(picture=x)["logits"], others)

    for shape in ((1, 3, 224, 224), (4, 3, 300, 400)):
        yield from compared(shape)


def whisper() -> Iterator[Result]:
    scene, building = built("whisper", 45)
    yield from building
    front_end = WhisperFeatureExtractor.from_pretrained("openai/whisper-tiny")
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    x = np.float32(0.1 * RANDOM.standard_normal(480000))
    others = peers(
        encoder,
        lambda mel: encoder(mel).last_hidden_state[0],
        lambda: front_end(x, sampling_rate=16000, return_tensors="np").input_features,
    )
    yield from contest("whisper: 30 s", lambda: scene(audio=x)["encoded"], others)


def results() -> Iterator[Result]:
    torch.set_num_threads(THREADS)
    for model in (amplifier, minilm, resnet, whisper):
        yield from model()
