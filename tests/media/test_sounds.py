"""Sound files in and out, held to libsndfile."""

import io
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile

from kairo_tool.errors import KairoError
from media.samples import F32, FIELD, FRAMES, STEREO, STREAM, encoded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MONO = FRAMES[:48_000, 0]
TONE = 0.4 * np.sin(0.1 * np.arange(20_001))


def decoded(data):
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        return file.read(file.frames).T


def with_hole(data):
    half = len(data) // 2
    return data[:half] + bytes(50) + data[half + 50 :]


@pytest.mark.parametrize(
    "kind,subtype",
    [
        *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *(("WAV", subtype) for subtype in ("ULAW", "ALAW", "GSM610", "IMA_ADPCM")),
        *((kind, "PCM_24") for kind in ("WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "FLAC")),
        ("FLAC", "PCM_S8"),
        ("OGG", "VORBIS"),
        ("MP3", "MPEG_LAYER_III"),
    ],
)
def test_each_encoding_gives_what_libsndfile_does(read, kind, subtype):
    data = encoded(kind, MONO, subtype=subtype)
    exact = kind not in ("OGG", "MP3")
    got = read(data, replace(STREAM, dtype=np.dtype(float)))
    np.testing.assert_allclose(got, decoded(data), rtol=0, atol=0 if exact else 1e-5)


def test_channels_are_a_batch_or_components_and_come_in_parts(opened):
    with opened(encoded("WAV", subtype="FLOAT")) as file:
        assert np.array_equal(file.whole(STREAM), FRAMES.T)
        assert (file.length_within(STEREO, 7), file.length_within(STEREO, 10**9)) == (7, len(FRAMES))
        parts = [file.part(STEREO, *ends) for ends in ((0, 0), (0, 777), (777, 10**6), (10**6, 10**7))]
        assert np.array_equal(np.concatenate(parts), FRAMES)


@pytest.mark.parametrize(
    "samples", [TONE[:100], TONE[:5000], TONE, np.r_[TONE[:99], np.zeros(9901)]], ids=len
)
@pytest.mark.parametrize("rate", [8000, 48000])
def test_a_vorbis_sound_of_one_page_has_its_length(read, samples, rate):
    data = encoded("OGG", samples, rate)
    np.testing.assert_allclose(read(data, replace(STREAM, sample_rate=rate)), decoded(data), atol=1e-5)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000, 0x80000000], ids=hex)
def test_a_wav_that_was_written_to_a_pipe(read, size):
    data = encoded("WAV")
    at, stated = data.index(b"data") + 4, size.to_bytes(4, "little")
    assert np.array_equal(
        read(data[:4] + stated + data[8:at] + stated + data[at + 4 :], STREAM), decoded(data)
    )


def test_a_flac_of_unstated_length(read):
    data = encoded("FLAC")
    unstated = data[:21] + bytes([data[21] & 0xF0]) + bytes(20) + data[42:]
    assert np.array_equal(read(unstated, STREAM), decoded(data))


def test_an_mp3_of_variable_rate_with_no_index_or_with_a_tag_at_its_end(read):
    port, sound = replace(STREAM, sample_rate=44100), np.r_[MONO[:9000], np.zeros(50_000), TONE]
    data = encoded("MP3", sound, 44100, bitrate_mode="VARIABLE", compression_level=0.2)
    assert 0 <= len(read(data[data.index(b"\xff\xfb", 4) :], port)) - len(sound) <= 3 * 1152
    assert len(read(data + b"APETAGEX" + bytes(range(200)), port)) == len(sound)


def test_every_part_of_a_chained_ogg(read):
    first, second = encoded("OGG", MONO), encoded("OGG", MONO[::-1])
    got = read(first + second, STREAM)
    assert 0 <= len(got) - 2 * len(MONO) <= 1024
    np.testing.assert_allclose(got[: len(MONO)], decoded(first), atol=1e-5)
    np.testing.assert_allclose(got[-len(MONO) :], decoded(second), atol=1e-5)


def test_a_tag_in_a_code_page(read):
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", 8000, 1, format="WAV") as file:
        file.title = "Gr__e"
        file.write(TONE)
    assert len(read(buffer.getvalue().replace(b"Gr__e", b"Gr\xf6\xdfe"), STREAM)) == len(TONE)


@pytest.mark.parametrize(
    "data,port,words",
    [
        (b"not sound at all", STREAM, "cannot read"),
        (b"ffconcat version 1.0\nfile other.wav\n", STREAM, "cannot read"),
        (encoded("WAV")[:30], STREAM, "cut short"),
        *((encoded(kind)[:-3000], STREAM, "cut short") for kind in ("WAV", "RF64", "W64", "AIFF", "CAF")),
        *((encoded(kind)[:-3000], STREAM, "cut short") for kind in ("FLAC", "OGG", "MP3")),
        (encoded("OGG").rpartition(b"OggS")[0], STREAM, "cut short"),
        *((with_hole(encoded(kind)), STREAM, "damaged") for kind in ("FLAC", "OGG")),
        (with_hole(encoded("OGG", FRAMES[:6000])), STREAM, "damaged|cannot read"),
        (encoded("OGG")[:-9] + bytes(9), STREAM, "damaged"),
        (encoded("OGG") + encoded("OGG", rate=16000), STREAM, "differ in rate"),
        (encoded("WAV", TONE, subtype="G721_32"), STREAM, "G.721"),
        (encoded("WAV", TONE, subtype="NMS_ADPCM_16"), STREAM, "cannot read"),
        (encoded("WAV", rate=44100), STREAM, "at 44100 Hz, but input 'x' is at 8000 Hz"),
        (encoded("WAV", TONE), STEREO, "has 1 channel"),
        (encoded("WAV"), FIELD, "is a sound file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_whole_is_refused(read, data, port, words):
    with pytest.raises(KairoError, match=words) as refusal:
        read(data, port)
    assert "/input" in str(refusal.value)


@pytest.mark.parametrize("port,arrange", [(STREAM, np.transpose), (STEREO, np.asarray)])
def test_blocks_join_up_and_wav_does_not_clip(tmp_path, write, port, arrange):
    blocks = [arrange(part) for part in np.split(FRAMES * 8, [0, 1234, 5000])]
    assert "6.25 s at 8000 Hz" in write(tmp_path / "y.wav", port, *blocks)
    samples, rate = soundfile.read(tmp_path / "y.wav", dtype="float32")
    assert rate == 8000 and np.array_equal(samples, FRAMES * 8)


@pytest.mark.parametrize("length", [3, 4611, len(FRAMES)])
def test_flac_has_24_bits_and_takes_full_scale(tmp_path, write, length):
    frames = np.r_[np.float32([[1, -1]]), FRAMES[: length - 1]]
    write(tmp_path / "y.flac", STEREO, frames[:2], frames[2:])
    np.testing.assert_allclose(soundfile.read(tmp_path / "y.flac")[0], frames, rtol=0, atol=2**-23)


@pytest.mark.parametrize("name,channels", [("y.wav", 1), ("y.wav", 9), ("y.wav", 512), ("y.flac", 8)])
def test_many_channels(tmp_path, write, read, name, channels):
    rows = FRAMES.ravel()[: channels * 100].reshape(channels, 100)
    write(tmp_path / name, STREAM, rows)
    np.testing.assert_allclose(soundfile.read(tmp_path / name, always_2d=True)[0].T, rows, atol=2**-23)
    np.testing.assert_allclose(read((tmp_path / name).read_bytes(), STREAM), rows.squeeze(), atol=2**-23)


@pytest.mark.parametrize("name", ["y.wav", "y.flac"])
def test_vorbis_surround_keeps_its_speakers(tmp_path, opened, write, name):
    levels = np.array([1, 2, 3, 4, 5, 6]) / 8  # left, centre, right, rear left, rear right, bass
    with opened(encoded("OGG", np.outer(np.sin(0.02 * np.arange(8000)), levels))) as file:
        write(tmp_path / name, STREAM, file.whole(STREAM), inputs=[file])
    heard = soundfile.read(tmp_path / name)[0].std(axis=0) * 2**0.5 * 8
    assert heard.round().tolist() == [1, 3, 2, 6, 4, 5]
    with av.open(tmp_path / name) as container:
        assert container.streams.audio[0].cctx.layout.name == "5.1"


@pytest.mark.parametrize("layout", ["2.1", "3.1", "quad", "5.1(side)", "6.0"])
def test_a_layout_goes_from_wav_to_flac_and_back(tmp_path, opened, write, layout):
    with av.open(tmp_path / "0.wav", "w") as container:
        stream = container.add_stream("pcm_s16le", 8000, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ones((1, 1200), np.int16), layout=layout)
        frame.rate = 8000
        container.mux(stream.encode(frame))
    for source, target in (("0.wav", "1.flac"), ("1.flac", "2.wav")):
        with opened((tmp_path / source).read_bytes()) as file:
            write(tmp_path / target, STREAM, file.whole(STREAM), inputs=[file])
        with av.open(tmp_path / target) as container:
            assert container.streams.audio[0].cctx.layout.name == layout


@pytest.mark.parametrize(
    "name,port,block,words",
    [
        ("y.wav", FIELD, np.zeros((2, 2), F32), "is not sound"),
        ("y.wav", STREAM, np.full(2, 1e39), "too much for 32 bits"),
        ("y.flac", STREAM, np.zeros((9, 5), F32), "1 to 8 channels"),
        ("y.flac", STREAM, np.zeros((2, 0), F32), "empty"),
        ("y.flac", STREAM, np.float32([0, -1.5]), "reaches 1.5, and FLAC holds -1 to 1"),
        ("y.flac", STREAM, np.float32([0, np.nan]), "reaches NaN"),
    ],
)
def test_a_refused_output_leaves_the_old_file(tmp_path, write, name, port, block, words):
    (tmp_path / name).write_text("old")
    with pytest.raises(KairoError, match=words):
        write(tmp_path / name, port, block)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}
