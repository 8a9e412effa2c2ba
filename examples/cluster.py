"""Finds the loudest moment of many stereo files, on a Dask cluster.

    python examples/cluster.py [--scheduler ADDRESS] FILE...

A scene pickles with its code, so the workers need no bundle and no LLVM: only Kairo and soundfile.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from distributed import Client

import kairo_tool

SOURCE = Path(__file__).with_name("loudness.kairo")
BLOCK = 1 << 16


def loudest(path: str, scenes: dict) -> float:
    """In LUFS. It goes block by block, so a file of any length fits, and on one thread, as Dask has the
    others."""
    with soundfile.SoundFile(path) as file:
        stream = scenes[file.samplerate].open()
        blocks = file.blocks(BLOCK, dtype="float32", always_2d=True)
        levels = [stream.process(x=block, options={"threads": 1})["lufs"] for block in blocks]
    return float(np.concatenate([*levels, stream.flush()["lufs"]]).max(initial=-np.inf))


def measure(client: Client, paths: list[str]) -> dict[str, float]:
    """The scene is built once for each sample rate, and sent to each worker once."""
    scenes = {}
    for rate in {soundfile.info(path).samplerate for path in paths}:
        source = SOURCE.read_text().replace("stream<vec<2xf32>>", f"stream<vec<2xf32>>(sample_rate={rate})")
        scenes[rate] = kairo_tool.compile(source, device="cpu")["Loudness"]
    (shared,) = client.scatter([scenes], broadcast=True, hash=False)
    return dict(zip(paths, client.gather(client.map(loudest, paths, scenes=shared)), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scheduler", metavar="ADDRESS", help="by default, worker processes start here")
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()
    local = {} if arguments.scheduler else {"dashboard_address": None, "threads_per_worker": 1}
    with Client(arguments.scheduler, **local) as client:
        for path, level in measure(client, arguments.files).items():
            print(f"{level:7.2f} LUFS  {path}")
