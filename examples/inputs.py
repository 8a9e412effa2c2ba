"""Writes inputs for the examples into a folder: python examples/inputs.py out"""

import sys
from pathlib import Path

import numpy as np
from scipy.io import wavfile


def plate() -> np.ndarray:
    """A hot ring and a hot bar."""
    y, x = np.indices((256, 256))
    return (abs(np.hypot(y - 100, x - 100) - 50) < 8) | ((abs(y - 200) < 8) & (abs(x - 160) < 60))


def layers() -> np.ndarray:
    """Speeds of sound in m/s: a faster layer, which dips."""
    depth, _, x = np.indices((100, 100, 160))
    return np.where(depth > 60 + 0.1 * x, 3200, 1800)


def hall() -> np.ndarray:
    """Two seconds of dying noise at 48 kHz, in stereo."""
    fading = np.exp(-np.arange(96000) / 14000)[:, None]
    return 0.02 * fading * np.random.default_rng(0).standard_normal((96000, 2))


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    np.save(folder / "plate.npy", np.float32(plate()))
    np.save(folder / "charges.npy", np.float32(plate()) - np.float32(plate()[::-1]))
    np.save(folder / "model.npy", np.float32(layers()))
    np.save(folder / "shot.npy", np.int32([[40, 50, 80]]))
    np.save(folder / "line.npy", np.int32([(30, 50, x) for x in range(160)]))
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (100, 2)).astype(np.float32)
    np.save(folder / "points.npy", points)
    np.save(folder / "guesses.npy", points[:4])
    np.save(folder / "places.npy", random.standard_normal((500, 3), np.float32))
    np.save(folder / "speeds.npy", 0.3 * random.standard_normal((500, 3), np.float32))
    np.save(folder / "masses.npy", np.full(500, 1 / 500, np.float32))
    wavfile.write(folder / "hall.wav", 48000, np.float32(hall()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
