"""The examples for sound, against published recipes and known answers."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from engine.toy import Folder
from support import RATE, assert_close, noise, tone

ROOT = Path(__file__).parents[2]


def slaney_bank():
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    bins = np.fft.rfftfreq(400, 1 / 16000)
    triangles = (np.interp(bins, edges[k : k + 3], [0, 1, 0]) for k in range(80))
    return np.array([2 * row / (edges[k + 2] - edges[k]) for k, row in enumerate(triangles)])


def test_log_mel_is_whispers(example):
    audio = 0.1 * noise(2, 16000) * np.float32(np.arange(16000) < 9000) + np.float32(
        0.3 * tone(440, 16000, 16000)
    )
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio, ((0, 0), (200, 200)), "reflect"), 400, 1)
    power = abs(np.fft.rfft(frames[:, ::160] * signal.get_window("hann", 400))[:, :-1]) ** 2
    level = np.log10(np.maximum(slaney_bank() @ power.swapaxes(1, 2), 1e-10))
    expected = (np.maximum(level, level.max(axis=(1, 2), keepdims=True) - 8) + 4) / 4
    np.testing.assert_allclose(example("LogMel", audio=16000)(audio=audio)["mel"], expected, atol=1e-4)


@pytest.mark.parametrize("rate", [22050, 44100, 96000])
def test_loudness_of_ebus_calibration_tone(example, rate):
    """EBU Tech 3341: a stereo 1 kHz sine at -23 dBFS reads -23.0 LUFS, within 0.1."""
    x = np.repeat(10 ** (-23 / 20) * tone(1000, 2 * rate, rate)[:, None], 2, axis=1)
    lufs = example("Loudness", x=rate)(x=x)["lufs"]
    assert lufs.shape == (20,) and abs(lufs[5:] + 23).max() < 0.1


def test_loudness_follows_the_standards_coefficients(example):
    sos = [
        [1.53512485958697, -2.69169618940638, 1.19839281085285, 1, -1.69065929318241, 0.73248077421585],
        [1, -2, 1, 1, -1.99004745483398, 0.99007225036621],
    ]
    x = noise(RATE, 2) * np.float32(np.linspace(0, 0.2, RATE))[:, None]
    power = np.cumsum((signal.sosfilt(sos, x.astype(float), axis=0) ** 2).sum(axis=1))
    expected = -0.691 + 10 * np.log10((power[19200::4800] - power[:-19200:4800]) / 19200)
    np.testing.assert_allclose(example("Loudness")(x=x)["lufs"][4:], expected, atol=1e-4)


def test_the_compressor_follows_its_key(example):
    x, key = noise(6000), np.repeat(np.float32([0.01, 1, 0]), 2000)
    reduction, expected = 0, []
    for sample, level in zip(x, key, strict=True):
        wanted = 0.75 * max(20 * np.log10(max(level, 1e-9)) + 24, 0)
        reduction = wanted + np.exp(-1 / (RATE * (0.005 if wanted > reduction else 0.12))) * (
            reduction - wanted
        )
        expected.append(sample * 10 ** (-reduction / 20))
    assert_close(example("Compressor")(x=x, key=key)["y"], expected)


def test_freeverb_is_its_transfer_function(example):
    x, channels = noise(12000).astype(float), []
    for longer in (0, 23):
        y = 0
        for n in np.add([1116, 1188, 1277, 1356, 1422, 1491, 1557, 1617], longer):
            b, a = np.zeros((2, n + 2))
            b[n:], a[[0, 1, n]] = (1, -0.2), (1, -0.2, -0.84 * 0.8)
            y = y + signal.lfilter(b, a, x)
        for n in np.add([556, 441, 341, 225], longer):
            y = signal.lfilter(np.r_[-0.5, np.zeros(n - 1), 1], np.r_[1, np.zeros(n - 1), -0.5], y)
        channels.append(x + 10 ** (-26 / 20) * y)
    assert_close(example("Freeverb", x=44100)(x=x)["y"], np.transpose(channels))


def test_the_string_is_in_tune_and_dies_away(example):
    pitches = np.array([82.41, 220, 1318.5])
    y = example("Pluck")(pitch=pitches, samples=RATE)["y"]
    for pitch, spectrum in zip(pitches, abs(np.fft.rfft(y * np.hanning(RATE), 100 * RATE)), strict=True):
        near = slice(int(80 * pitch), int(120 * pitch))
        assert abs(1200 * np.log2((near.start + spectrum[near].argmax()) / 100 / pitch)) < 1  # cents
    assert (y[:, -4800:].std(axis=1) < 0.7 * y[:, :4800].std(axis=1)).all()


def test_a_voice_sounds_at_its_note_and_its_place(example):
    events = [(4800, "note", 45.0, 63), (4800, "gate", 1.0, 63), (52800, "gate", 0.0, 63)]
    mix = example("Poly")(gate=np.zeros(64), samples=2 * RATE, events=events)["mix"]
    assert not mix[:4752].any() and not mix[73000:].any()
    held = mix[24000:48000]
    fundamental = np.fft.rfft(held, axis=0)[55] / 12000  # 110 Hz
    np.testing.assert_allclose(
        abs(fundamental), 0.06 * 2 / np.pi * np.cos([np.pi / 8, 3 * np.pi / 8]), rtol=1e-3
    )


def test_the_events_of_a_file_make_64_voices(tmp_path, capsys):
    arguments = ("--events", ROOT / "examples/notes.csv", "--duration", "6s", "-o", f"mix={tmp_path}/mix.wav")
    Folder(tmp_path, capsys).ok("run", ROOT / "examples/voices.kairo", *arguments, "--device", "cpu")
    mix, _ = soundfile.read(tmp_path / "mix.wav")
    assert mix.shape == (6 * RATE, 2) and 0.1 < abs(mix).max() < 1 and abs(mix[5 * RATE :]).max() > 0.01


def test_the_hall_takes_its_response_from_a_file(tmp_path, capsys):
    x, response = noise(70000), noise(20000, 2, seed=1) / 100
    for name, samples in (("x", x), ("h", response)):
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE, "FLOAT")
    files = ("-i", f"x={tmp_path}/x.wav", "-i", f"response={tmp_path}/h.wav", "-o", f"y={tmp_path}/y.wav")
    Folder(tmp_path, capsys).ok(
        "run", ROOT / "examples/convolution.kairo", *files, "-p", "wet=1", "--device", "cpu"
    )
    expected = signal.fftconvolve(x[:, None].astype(float), response, axes=0) + np.pad(x, (0, 19999))[:, None]
    assert_close(soundfile.read(tmp_path / "y.wav")[0], expected)
