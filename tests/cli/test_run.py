"""`kairo run` and `kairo_tool.compile`, through the real compiler."""

import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import kairo_tool
from engine.toy import Folder
from kairo_tool.errors import KairoError

SOURCE = """const LEVEL = 1.0
scene Gain {
  in x: stream<f32>
  param gain: f32 = 0.5
  out y = x * gain
}
scene Tone {
  param freq: f32 = 100Hz
  out y = LEVEL * sine(freq)
}
scene Sum {
  in a: stream<f32>
  in b: stream<f32>(sample_rate=8000)
  out y = a + b
}
scene Heat {
  in start: field<f32, 2>(boundary="periodic")
  param steps: i32 = 1
  var u = start
  flow(steps=steps) { u = u + 0.125 * laplacian(u) }
  out u = u
}
"""
CONVERTER = "scene Convert { in x: stream<f32>(sample_rate=8000); out y = resample(lpf(x, 50Hz), 11025Hz) }"
TREMOLO = Path(__file__).parents[2] / "examples/tremolo.kairo"
SPEECH = Path("/usr/share/sounds/alsa/Front_Center.wav")
RATE = 8000
SOUND = np.random.default_rng(1).uniform(-1, 1, (150_001, 2)).astype(np.float32)  # over two blocks


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "toolchain.toml").write_text('[project]\nname = "run"\nsources = ["main.kairo"]\n')
    (folder / "main.kairo").write_text(SOURCE)
    soundfile.write(folder / "in.wav", SOUND, RATE, "FLOAT")
    soundfile.write(folder / "short.wav", SOUND[:100], RATE, "FLOAT")
    soundfile.write(folder / "fast.wav", SOUND[:100], 44100, "FLOAT")
    np.save(folder / "flat.npy", np.ones((2, 2)))
    return folder


@pytest.fixture
def project(root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    return Folder(root, capsys)


def run(project, line):
    return project.ok("run", "--device", "cpu", *line.split())


def heard(path):
    return soundfile.read(path, dtype="float32")[0]


def test_a_sound_file_keeps_its_rate_and_channels_and_may_be_its_own_output(project):
    project.write("own.wav", (project.root / "in.wav").read_bytes())
    run(project, "Gain -i x=own.wav -p gain=-20dB -o y=own.wav")
    assert soundfile.info("own.wav").samplerate == RATE
    np.testing.assert_allclose(heard("own.wav"), SOUND * 0.1, rtol=1e-6)
    assert not (project.root / "build").exists()


def test_events_land_on_their_sample_in_any_block(project):
    project.write("events.csv", "sample,param,value,instance\n65536,gain,2,\n777,gain,4,1\n999999,gain,0,\n")
    done = run(project, "Gain -i x=in.wav -p gain=1 --events events.csv -o y=y.wav")
    gain = np.ones_like(SOUND)
    gain[777:, 1], gain[65536:] = 4, 2
    assert np.array_equal(heard("y.wav"), SOUND * gain)
    assert "1 of the events come after the end" in done.err


def test_an_array_says_where_its_channels_are(project):
    np.save("stereo.npy", SOUND[:300])
    assert "pass --channels last" in project.refused("run", "Gain", "-i", "x=stereo.npy", "--device", "cpu")
    run(project, "Gain -i x=stereo.npy --channels last -p gain=[1,2] -o y=y.npy -o y=y.wav")
    assert np.array_equal(np.load("y.npy"), SOUND[:300] * [1, 2])
    assert np.array_equal(heard("y.wav"), SOUND[:300] * [1, 2])
    assert "shape (300, 2)" in run(project, "Gain -i x=stereo.npy --channels first").out


def test_the_layout_of_a_sound_is_never_in_doubt(project):
    soundfile.write("wide.wav", SOUND[:300].T, RATE, "FLOAT")
    assert "shape (300, 2)" in run(project, "Gain -i x=wide.wav").out
    project.ok("test", "Gain", "-i", "x=wide.wav", "--device", "cpu")


@pytest.mark.parametrize("length", [65535, 65536, 65537])
def test_a_file_that_ends_near_the_end_of_a_block(project, length):
    soundfile.write("edge.wav", SOUND[:length], RATE, "FLOAT")
    for tail in (0, 1):
        run(project, f"Gain -i x=edge.wav --tail {tail}samples -o y=y.wav")
        assert np.array_equal(heard("y.wav"), np.pad(SOUND[:length] / 2, [(0, tail), (0, 0)]))


def test_duration_cuts_and_tail_pads(project):
    run(project, "Gain -i x=in.wav --duration 9s --tail 10samples -o y=y.npy")
    assert np.array_equal(np.load("y.npy"), np.pad(SOUND[:72000].T / 2, [(0, 0), (0, 10)]))


@pytest.mark.skipif(not SPEECH.exists(), reason="needs the recordings of alsa-utils")
def test_the_tremolo_example_on_speech_matches_numpy(project):
    run(project, f"{TREMOLO} -i x={SPEECH} -p drive=12dB -o y=speech.wav")
    x, rate = soundfile.read(SPEECH)
    drive, wobble = 10 ** (12 / 20), np.sin(2 * np.pi * 6 * np.arange(len(x)) / rate)
    expected = np.tanh(x * (0.75 - 0.25 * wobble) * drive) / np.tanh(drive)
    np.testing.assert_allclose(heard("speech.wav"), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("tail", [0, 4000])
def test_a_resampled_file_and_its_tail_are_what_one_call_gives(project, tail):
    project.write("convert.kairo", CONVERTER)
    run(project, f"convert.kairo -i x=in.wav --tail {tail}samples -o y=converted.wav")
    scene = kairo_tool.compile(CONVERTER, "cpu")["Convert"]
    expected = scene(x=np.pad(SOUND.T, ((0, 0), (0, tail))))["y"]
    assert soundfile.info("converted.wav").samplerate == 11025
    np.testing.assert_allclose(heard("converted.wav").T, expected, rtol=0, atol=1e-6)


def test_a_generator_with_a_batch_and_a_define(project):
    run(project, "main.kairo --scene Tone -D LEVEL=0.25 -p freq=220,1kHz --duration 1.5s -o y=y.wav")
    expected = 0.25 * np.sin(2 * np.pi * np.outer(np.arange(72000) / 48000, [220, 1000]))
    np.testing.assert_allclose(heard("y.wav"), expected, atol=1e-5)


def test_an_empty_sound_file(project):
    soundfile.write("empty.wav", SOUND[:0], RATE)
    run(project, "Gain -i x=empty.wav -o y=y.wav")
    assert heard("y.wav").shape == (0, 2)


def test_memory_does_not_grow_with_the_length(project):
    run(project, "Tone --duration 1s")
    tracemalloc.start()
    run(project, "Tone --duration 200s -o y=long.wav")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (project.root / "long.wav").stat().st_size / 5


def test_an_image_goes_in_and_an_array_and_pixels_come_out(project):
    pixels = np.zeros((3, 4), np.uint8)
    pixels[1, 1] = 255
    Image.fromarray(pixels).save("dot.png")
    run(project, "Heat -i start=dot.png -o u=u.npy -o u=u.png")
    assert np.load("u.npy").tolist() == [[0, 0.125, 0, 0], [0.125, 0.5, 0.125, 0], [0, 0.125, 0, 0]]
    with Image.open("u.png") as image:
        assert np.asarray(image).tolist() == [[0, 32, 0, 0], [32, 128, 32, 0], [0, 32, 0, 0]]
    assert run(project, "Heat -i start=u.npy -p steps=0").out == "u: shape (3, 4), from 0 to 0.5\n"


@pytest.mark.parametrize(
    "line,words",
    [
        ("Gian -i x=in.wav", "did you mean 'Gain'?"),
        ("Gain", "add -i x=FILE"),
        ("Gain -i x=gone.wav", "there is no file gone.wav"),
        ("Gain -i x=in.wav -i gain=in.wav", "use -p"),
        ("Gain -i x=in.wav -p gian=1", "did you mean 'gain'?"),
        ("Gain -i x=in.wav -p gain=1,2,3", "gain"),
        ("Gain -i x=in.wav -o z=z.wav", "no output 'z'"),
        ("Tone", "--duration"),
        ("Tone --duration 1e9s", "take 192,000.00 GB"),
        ("Heat -i start=flat.npy --duration 1s", "the scene has none"),
        ("Tone --duration 3Hz", "--duration: '3Hz' is not a time"),
        ("Tone --duration 1s -p freq=3s", "is a time"),
        ("Tone --duration 1s -D LEVLE=2", "LEVLE"),
        ("Tone --duration 1s --device gpu", "gpu"),
        ("Sum -i a=in.wav -i b=fast.wav", "fast.wav is at 44100 Hz, but input 'b' is at 8000 Hz"),
        ("Sum -i a=in.wav -i b=short.wav", "short.wav has 100 samples"),
    ],
)
def test_a_wrong_run_names_the_cause_and_writes_nothing(project, line, words):
    before = set(project.root.iterdir())
    assert words in project.refused("run", "--device", "cpu", "-o", "y=never.wav", *line.split())
    assert set(project.root.iterdir()) == before


def test_ctrl_c_ends_a_long_native_call(project):
    np.save("big.npy", np.ones((512, 512), np.float32))
    # Says when the scene's call is about to begin.
    program = (
        "import signal; signal.signal(2, signal.default_int_handler)\n"
        "from kairo_tool.media.call import Call\n"
        "keywords = Call.keywords\n"
        "Call.keywords = lambda call: print(flush=True) or keywords(call)\n"
        "from kairo_tool.cli.main import main; main()"
    )
    line = "run Heat -i start=big.npy -p steps=2e9 -o u=never.npy --device cpu"
    before = set(project.root.iterdir())
    with subprocess.Popen([sys.executable, "-c", program, *line.split()], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert set(project.root.iterdir()) == before


def test_a_new_project_runs(project, tmp_path):
    project.ok("init", tmp_path)
    run(project, f"-C {tmp_path} Tremolo -i x={project.root}/in.wav -p depth=1 -o y=y.wav")
    dip = (1 + np.sin(2 * np.pi * 5 * np.arange(len(SOUND)) / RATE)) / 2
    np.testing.assert_allclose(heard(tmp_path / "y.wav"), SOUND * (1 - dip)[:, None], atol=1e-5)
    assert "Checked 2 scenes" in project.ok("check").err


def test_compile_gives_a_bundle_or_shows_the_line(project):
    bundle = kairo_tool.compile("scene S {\n  in x: stream<f32>\n  out y = x * 3\n}", device="cpu")
    assert bundle["S"](x=[1, 2])["y"].tolist() == [3, 6]
    with pytest.raises(KairoError, match=r":2:11: error(.|\n)*out y = sinn"):
        kairo_tool.compile("scene S {\n  out y = sinn(3Hz)\n}", device="cpu")


def test_a_factor_is_refused_for_a_param_that_is_a_level(project):
    project.write(
        "one.kairo", 'import "std/audio"\nscene S { param level: f32 = 0; out y = from_decibels(level) }'
    )
    assert "write -20" in project.refused("run", "one.kairo", "-p", "level=-20dB", "--device", "cpu")


def test_a_sound_is_a_stream_of_tensors_with_an_axis_for_its_channels(root, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toolchain.toml").write_text('[project]\nname = "run"\nsources = ["main.kairo"]\n')
    (tmp_path / "main.kairo").write_text("scene Mix { in x: stream<f32>[C]; out y = concat(x, -x, axis=1) }")
    np.save(tmp_path / "in.npy", SOUND)
    expected = np.hstack([SOUND, -SOUND])
    for source in (root / "in.wav", "in.npy"):
        Folder(tmp_path, capsys).ok("run", "Mix", "-i", f"x={source}", "-o", "y=y.wav", "-o", "y=y.npy")
        np.testing.assert_array_equal(soundfile.read(tmp_path / "y.wav", dtype="float32")[0], expected)
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)
