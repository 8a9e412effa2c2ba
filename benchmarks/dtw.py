"""The example plugin for dynamic time warping, against librosa."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import librosa
import numpy as np

from harness import Result, race
from kairo_tool.engine.load import load_scenes
from kairo_tool.engine.request import Request

PLUGIN = Path(__file__).parents[1] / "examples/plugins/dtw/kairo_dtw.py"
SOURCE = """
scene Align { in x: tensor<f32>[K, N]; in y: tensor<f32>[K, M]; out total = dtw(x, y) }
scene Costs { in costs: tensor<f64>[N, M]; out total = dtw(costs) }
"""


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        config = f'[project]\nname = "dtw"\nsources = ["dtw.kairo"]\nplugins = [{json.dumps(str(PLUGIN))}]\n'
        Path(folder, "toolchain.toml").write_text(config)
        Path(folder, "dtw.kairo").write_text(SOURCE)
        scenes, random = load_scenes(Request(Path(folder)), "cpu"), np.random.default_rng(0)
    for rows, columns in ((200, 260), (2000, 3000)):
        x, y = (random.standard_normal((12, frames), np.float32) for frames in (rows, columns))
        costs = random.random((rows, columns))
        yield race(
            f"dtw of {rows} and {columns} frames of 12 features",
            lambda x=x, y=y: scenes["Align"](x=x, y=y)["total"],
            {"librosa": lambda x=x, y=y: librosa.sequence.dtw(x, y, backtrack=False)},
            1,
        )
        yield race(
            f"dtw of {rows} x {columns} costs in f64",
            lambda costs=costs: scenes["Costs"](costs=costs)["total"],
            {"librosa": lambda costs=costs: librosa.sequence.dtw(C=costs, backtrack=False)},
            1,
        )
