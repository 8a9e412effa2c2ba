"""The examples for fields and tensors, against SciPy and known answers."""

import runpy
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, special

import kairo_tool
from engine.toy import Folder
from support import assert_close

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_smoke_is_stams_method(example):
    def carried(u, wind):
        return ndimage.map_coordinates(u, np.indices(u.shape) - wind, order=1, mode="grid-constant")

    def slope(u, axis):
        return ndimage.correlate1d(u, [-0.5, 0, 0.5], axis, mode="constant")

    smoke, wind, (y, x) = np.zeros((24, 24)), np.zeros((2, 24, 24)), np.indices((24, 24)) + 0.5
    source = np.exp(-((y - 21.6) ** 2 + (x - 12) ** 2) / 20)
    for step in range(15):
        wind = np.add([carried(w, wind) for w in wind], [-0.03 * smoke, 0.2 * np.sin(step / 12) * source])
        outflow, pressure = slope(wind[0], 0) + slope(wind[1], 1), 0 * smoke
        for _ in range(40):
            pressure = pressure + (ndimage.laplace(pressure, mode="constant") - outflow) / 6
        wind = wind - [slope(pressure, 0), slope(pressure, 1)]
        ahead = carried(smoke, wind)
        smoke = np.clip(ahead + (smoke - carried(ahead, -wind)) / 2 + 0.3 * source, 0, 1)
    got = example("Smoke")(cells=24, steps=15)
    assert_close(got["smoke"], smoke)
    assert got["film"].shape == (5, 24, 24) and (got["film"][-1] == got["smoke"]).all()


def test_a_film_is_written_as_a_gif(tmp_path, capsys):
    folder, command = Folder(tmp_path, capsys), ("run", EXAMPLES / "smoke.kairo", "--device", "cpu")
    folder.ok(*command, "-p", "cells=40", "-p", "steps=30", "-o", f"film={tmp_path}/film.gif")
    with Image.open(tmp_path / "film.gif") as film:
        assert (film.n_frames, film.size) == (10, (320, 320))
    assert "needs frames" in folder.refused(*command, "-o", f"smoke={tmp_path}/still.gif")


def test_the_wave_arrives_as_greens_function_says(example):
    speed, h, dt, peak = 2000, 10, 1e-3, 20
    receivers = np.array([[40, 40, 52], [40, 60, 40], [50, 50, 50]])
    scene = example("Seismic")
    traces = scene(
        velocity=np.full((81,) * 3, speed), sources=[[40] * 3], receivers=receivers, steps=230, peak=peak
    )
    distance = h * np.linalg.norm(receivers - 40, axis=1)
    # The record of a step is the field at its end.
    square = (np.pi * (peak * (dt * np.arange(1, 231)[:, None] - distance / speed) - 1.5)) ** 2
    expected = (1 - 2 * square) * np.exp(-square) * h**3 / (4 * np.pi * (speed * dt) ** 2 * distance)
    assert_close(traces["traces"], expected, 0.02)


def test_the_potential_of_a_wave_of_charge(example):
    y, x = np.indices((48, 35)) * 0.25
    ky, kx = 2 * np.pi * 3 / 12, 2 * np.pi * 2 / 8.75
    charge = np.sin(ky * y) * np.cos(kx * x)
    assert_close(example("Potential")(charge=charge + 5, h=0.25)["potential"], charge / (ky**2 + kx**2))


def test_the_classifier_is_its_network_and_knows_the_spirals(example):
    from safetensors.numpy import load_file

    points, arms = runpy.run_path(str(EXAMPLES / "train_spirals.py"))["spirals"](500, seed=7)
    w = load_file(EXAMPLES / "spirals.safetensors")
    hidden = np.maximum(points.astype(float) @ w["0.weight"].T + w["0.bias"], 0)
    chances = example("Spirals")(points=points)["chances"]
    assert_close(chances, special.softmax(hidden @ w["2.weight"].T + w["2.bias"], axis=1))
    assert (chances.argmax(axis=1) == arms).mean() > 0.98


def test_the_inversion_recovers_the_body():
    source = Path(__file__).parents[2] / "examples/fitting/inversion.kairo"
    got = kairo_tool.compile(source.read_text(), "cpu")["Inversion"]()
    assert got["misfit"][-1] < 1e-3 * got["misfit"][0]
    assert np.linalg.norm(got["found"] - got["truth"]) < 0.15 * np.linalg.norm(0.5 - got["truth"])
