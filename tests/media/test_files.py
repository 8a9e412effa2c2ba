"""Sound, arrays and images, in and out."""

import io
from contextlib import closing

import numpy as np
import pytest
import soundfile
from PIL import Image

from kairo_tool.errors import KairoError
from kairo_tool.media.inputs import open_input
from kairo_tool.media.outputs import check_destinations, open_outputs
from kairo_tool.media.plots import draw
from kairo_tool.runtime.signature import Port

F32 = np.dtype("f4")
STREAM = Port("stream", F32, (None,), None, 8000, "stream<f32>")
STEREO = Port("stream", F32, (None,), 2, 8000, "stream<vec<2xf32>>")
FIELD = Port("field", F32, (None, None), None, None, "field<f32, 2>")
COLOURS = Port("field", F32, (None, None), 3, None, "field<vec<3xf32>, 2>")
FRAMES = np.random.default_rng(0).uniform(-0.5, 0.5, (5000, 2)).astype(F32)


def encoded(kind, data=FRAMES, rate=8000):
    buffer = io.BytesIO()
    if kind == "NPY":
        np.save(buffer, data)
    elif kind == "PNG":
        Image.fromarray(data).save(buffer, "PNG")
    else:
        soundfile.write(buffer, data, rate, format=kind)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, port):
        (tmp_path / "input").write_bytes(data)
        with closing(open_input(tmp_path / "input")) as file:
            file.check("x", port)
            return file.whole(port)

    return read


def write(path, port, *blocks):
    with open_outputs({"y": port}, [("y", path)], seconds=1) as (sink,):
        for block in blocks:
            sink.write(block)
        return sink.finish()


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_channels_are_a_batch_or_components(read, kind):
    np.testing.assert_allclose(read(encoded(kind), STREAM), FRAMES.T, atol=1e-4)
    np.testing.assert_allclose(read(encoded(kind), STEREO), FRAMES, atol=1e-4)
    assert read(encoded(kind, FRAMES[:, 0]), STREAM).shape == (5000,)


def test_images_run_from_0_to_1(read):
    grey = np.array([[0, 51, 255]], np.uint8)
    for pixels in (grey, grey.astype(np.uint16) * 257, np.dstack([grey] * 3)):
        np.testing.assert_allclose(read(encoded("PNG", pixels), FIELD), [[0, 0.2, 1]])
    red = encoded("PNG", np.dstack([grey, grey * 0, grey * 0]))
    assert read(red, FIELD).shape == (3, 1, 3)
    assert read(red, COLOURS)[0, 2].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "data,port,words",
    [
        (b"", STREAM, "is empty"),
        (b"not sound at all", STREAM, "Format not recognised"),
        (encoded("WAV")[:30], STREAM, "cannot read"),
        (encoded("FLAC")[:9000], STREAM, "is damaged|ends after"),
        (encoded("WAV", rate=44100), STREAM, "at 44100 Hz, but input 'x' is at 8000 Hz"),
        (encoded("WAV", FRAMES[:, 0]), STEREO, "has 1 channel"),
        (encoded("WAV"), FIELD, "is a sound file"),
        (encoded("NPY")[:999], FIELD, "cut short"),
        (encoded("NPY")[:20], FIELD, "cannot read"),
        (encoded("NPY", np.array([{}])), STREAM, "cannot read"),
        (encoded("NPY", np.array(["a"])), STREAM, "not numbers"),
        (encoded("NPY", np.ones(3)), FIELD, r"has the shape \(3,\)"),
        (encoded("NPY", np.ones(3) * 1j), STREAM, "complex"),
        (encoded("PNG", (FRAMES * 255).astype(np.int8).view(np.uint8))[:999], FIELD, "truncated"),
        (encoded("PNG", np.ones((2, 2), np.uint8)), STREAM, "is an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_is_named(read, data, port, words):
    with pytest.raises(KairoError, match=words) as refusal:
        read(data, port)
    assert "/input" in str(refusal.value)


@pytest.mark.parametrize("kind", ["WAV", "OGG"])
def test_a_file_that_is_cut_short_is_read_with_a_warning(read, kind):
    with pytest.warns(UserWarning, match="cut short"):
        assert read(encoded(kind)[:-1000], STREAM).shape[1] < len(FRAMES)


@pytest.mark.parametrize("port,arrange", [(STREAM, np.transpose), (STEREO, np.asarray)])
def test_blocks_join_up_and_wav_does_not_clip(tmp_path, port, arrange):
    blocks = [arrange(part) for part in np.split(FRAMES * 8, [0, 1234, 5000])]
    assert "0.625 s at 8000 Hz" in write(tmp_path / "y.wav", port, *blocks)
    samples, rate = soundfile.read(tmp_path / "y.wav", dtype="float32")
    assert rate == 8000 and np.array_equal(samples, FRAMES * 8)
    write(tmp_path / "y.NPY", port, *blocks)
    assert np.array_equal(np.load(tmp_path / "y.NPY"), arrange(FRAMES * 8))


def test_flac_clips_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="clipped"):
        write(tmp_path / "y.flac", STEREO, FRAMES * 4)
    np.testing.assert_allclose(soundfile.read(tmp_path / "y.flac")[0], (FRAMES * 4).clip(-1, 1), atol=1e-6)


@pytest.mark.parametrize(
    "name,port,shape,words",
    [
        ("y.wav", FIELD, (2, 2), "is not sound"),
        ("y.flac", STREAM, (9, 5), "1 to 8 channels"),
        ("y.flac", STREAM, (2, 0), "empty"),
        ("y.png", FIELD, (0, 2), "empty"),
    ],
)
def test_a_failed_output_leaves_the_old_file(tmp_path, name, port, shape, words):
    (tmp_path / name).write_text("old")
    with pytest.raises(KairoError, match=words):
        write(tmp_path / name, port, np.zeros(shape, F32))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@pytest.mark.parametrize(
    "names,words",
    [(["y.mp3"], "must end in"), (["gone/y.wav"], "no folder"), (["y.wav", "y.wav"], "two outputs")],
)
def test_destinations_are_checked(tmp_path, names, words):
    with pytest.raises(KairoError, match=words):
        check_destinations([tmp_path / name for name in names])


def test_a_long_waveform_keeps_its_peaks_and_counts_in_seconds():
    samples = np.zeros((2, 800_000), F32)
    samples[1, 123_457] = 3
    first, second = draw("y", STREAM, samples).axes
    times, values = second.lines[0].get_data()
    assert first.lines[0].get_ydata().max() == 0 and values.max() == 3
    assert times[values.argmax()] == pytest.approx(123_457 / 8000, abs=0.06)


def test_a_heat_map_shows_the_field(tmp_path):
    field = np.arange(12, dtype=F32).reshape(3, 4)
    assert np.array_equal(draw("u", FIELD, field).axes[0].images[0].get_array(), field)
    field[0, 0] = np.inf
    with pytest.warns(UserWarning, match="NaN or infinite"):
        write(tmp_path / "u.png", FIELD, field)
    with Image.open(tmp_path / "u.png") as image:
        assert min(image.size) > 300
