"""One call of a scene: what it takes, what it gives and what it refuses."""

import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kairo_tool.runtime import KairoError
from support import noise

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
ONES = np.ones(4, np.float32)
MASKED = np.ma.masked_equal(np.arange(4, dtype=np.float32), 1)


def misaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


FORMS = {
    "list": GRID.tolist(),
    "fortran": np.asfortranarray(GRID),
    "reversed rows": GRID[::-1],
    "reversed samples": GRID[:, ::-1],
    "spaced rows": GRID[::2, 1:5],
    "spaced samples": GRID[:, ::2],
    "broadcast rows": np.broadcast_to(GRID[1], (3, 6)),
    "broadcast samples": np.broadcast_to(GRID[:, :1], (4, 6)),
    "overlapping rows": np.lib.stride_tricks.sliding_window_view(GRID.ravel(), 5),
    "two batch axes": GRID.reshape(2, 2, 6).transpose(1, 0, 2),
    "big-endian": GRID.astype(">f4"),
    "misaligned": misaligned(GRID),
    "read-only": read_only(GRID),
    "f64": GRID.astype(float),
    "f16": GRID.astype(np.float16),
    "u8": GRID.astype(np.uint8),
    "bool": GRID > 7,
    "nothing masked": np.ma.masked_equal(GRID, -1),
    "f64 that is not finite": np.array([np.inf, -np.inf, np.nan]),
}


@pytest.mark.parametrize("x", FORMS.values(), ids=FORMS)
def test_an_input_of_any_form_is_converted_and_left_alone(bundle, x):
    before = np.array(x, np.float32)
    y = bundle["Gain"](x=x)["y"]
    assert_array_equal(y, 2 * before, strict=True)
    assert_array_equal(x, before)


def test_the_signature_describes_the_ports(cpu):
    scene = cpu["Halve"]
    x, y = scene.inputs["x"], scene.outputs["y"]
    assert (x.kind, x.dtype, x.components, x.sample_rate, y.sample_rate) == ("stream", "f4", 2, 48000, 24000)
    assert cpu["Table"].inputs["table"].shape == ("N",)
    params = cpu["Gain"].params
    assert {name: (param.dtype, param.default) for name, param in params.items()} == {
        "gain": (np.float32, 2),
        "offset": (np.int32, 0),
    }


@pytest.mark.parametrize(
    ("x_batch", "gain_batch"),
    [((), (3,)), ((3,), ()), ((2, 1), (3,)), ((3,), (2, 1)), ((1,), (1, 1)), ((0,), ()), ((2, 1), (0,))],
)
@pytest.mark.parametrize("length", [0, 5])
def test_batches_broadcast_even_when_empty(bundle, x_batch, gain_batch, length):
    x, gain = noise(*x_batch, length), noise(*gain_batch, seed=1)
    assert_array_equal(bundle["Gain"](x=x, gain=gain)["y"], x * gain[..., None], strict=True)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 3, 3)])
def test_an_empty_field(bundle, shape):
    assert bundle["Heat"](start=np.zeros(shape), steps=2)["u"].shape == shape


def test_an_i32_param_takes_any_whole_number(bundle):
    for offset in (3, 3.0, np.int64(3), np.array(3)):
        assert bundle["Gain"](x=[1], offset=offset)["y"].tolist() == [5]
    assert_array_equal(bundle["Heat"](start=GRID, steps=0)["u"], GRID)


def test_a_param_as_long_as_the_stream_warns_at_the_callers_line(cpu):
    scene = cpu["Gain"]
    for call in (scene, scene.open().process):
        with pytest.warns(UserWarning, match="'gain' is as long as the input stream") as caught:
            assert call(x=ONES, gain=ONES)["y"].shape == (4, 4)
        assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert scene(x=np.ones((4, 4)), gain=ONES)["y"].shape == (4, 4)


DESTINATIONS = {
    "dense": lambda: np.zeros((4, 6), np.float32),
    "transposed": lambda: np.zeros((6, 4), np.float32).T,
    "spaced": lambda: np.zeros((4, 12), np.float32)[:, ::2],
    "big-endian": lambda: np.zeros((4, 6), ">f4"),
    "misaligned": lambda: misaligned(np.zeros((4, 6), np.float32)),
    "subclass": lambda: np.zeros((4, 6), np.float32).view(np.recarray),
}


@pytest.mark.parametrize("make", DESTINATIONS.values(), ids=DESTINATIONS)
def test_out_is_filled_and_returned(bundle, make):
    y = make()
    assert bundle["Gain"](x=GRID, out={"y": y})["y"] is y
    assert_array_equal(y, 2 * GRID)


@pytest.mark.parametrize("shift", [-5, 0, 5])
def test_out_may_overlap_an_input(bundle, shift):
    memory = noise(3010)
    x, late = memory[5:3005], memory[5 + shift : 3005 + shift]
    expected = bundle["Filter"](x=x)
    outputs = bundle["Filter"](x=x, out={"late": late, "y": None})
    assert_array_equal(late, expected["late"])
    assert_array_equal(outputs["y"], expected["y"])


@pytest.mark.parametrize(
    ("name", "keywords", "words"),
    [
        ("Gain", {}, "needs the input 'x'"),
        ("Gain", {"x": ONES, "gian": 1}, "no input or param 'gian'; did you mean 'gain'?"),
        ("Gain", {"x": 1.0}, "'x' is a stream<f32>, so its shape must be (..., samples), not ()"),
        ("Gain", {"x": None}, "'x' must hold numbers"),
        ("Gain", {"x": ["a"]}, "'x' must hold numbers"),
        ("Gain", {"x": [[1], [1, 2]]}, "'x' is not an array of numbers"),
        ("Gain", {"x": [1j]}, "'x' must be real"),
        ("Gain", {"x": [[1, np.inf], [0, -1e39]]}, "'x'[1, 1] is -1e+39, which does not fit in float32"),
        (
            "Half",
            {"narrow": [70000], "wide": []},
            "is 70000, which does not fit in float16: its range is -65504",
        ),
        ("Gain", {"x": ONES, "gain": 1e39}, "'gain' is 1e+39, which does not fit in float32"),
        ("Gain", {"x": ONES, "events": [(1, "gain", 1e39)]}, "events[0]: 'gain' is 1e+39"),
        ("Gain", {"x": MASKED}, "'x' has masked values"),
        ("Gain", {"x": [[ONES, MASKED]]}, "'x' has masked values"),
        ("Gain", {"x": [1, np.ma.masked]}, "'x' has masked values"),
        ("Gain", {"x": ONES, "gain": MASKED[:2]}, "'gain' has masked values"),
        ("Gain", {"x": ONES, "out": {"y": MASKED}}, "out['y'] has masked values"),
        ("Gain", {"x": ONES, "options": {"channels": -1}}, '\'channels\' is "first" or "last"'),
        ("Gain", {"x": ONES, "gain": "loud"}, "'gain' must hold numbers"),
        ("Gain", {"x": ONES, "gain": 10**400}, "'gain' must hold numbers of at most 64 bits"),
        ("Gain", {"x": GRID, "gain": [1, 2, 3]}, "the batch axes of 'gain', (3,), do not broadcast"),
        ("Gain", {"x": ONES, "offset": 0.5}, "'offset' must hold whole numbers"),
        ("Gain", {"x": ONES, "offset": 2**31}, "'offset' must hold whole numbers that fit in int32"),
        ("Gain", {"x": ONES, "offset": np.nan}, "'offset' must hold whole numbers"),
        ("Gain", {"x": ONES, "offset": [1, 2]}, "'offset' is an i32, and cannot be an array"),
        ("Gain", {"x": ONES, "samples": 5}, "'samples' is 5, but 'x'"),
        ("Gain", {"x": ONES, "out": ONES}, "'out' must be a dict"),
        ("Gain", {"x": ONES, "out": {"z": ONES}}, "'out' names 'z'"),
        ("Gain", {"x": ONES, "out": {"y": [0] * 4}}, "out['y'] must be a NumPy array"),
        ("Gain", {"x": ONES, "out": {"y": read_only(ONES)}}, "out['y'] must be a NumPy array that can be"),
        ("Gain", {"x": ONES, "out": {"y": np.ones(4)}}, "out['y'] must be float32 of shape (4,)"),
        ("Gain", {"x": ONES, "out": {"y": GRID}}, "out['y'] must be float32 of shape (4,)"),
        ("Gain", {"x": ONES, "options": 1}, "'options' must be a dict"),
        ("Gain", {"x": ONES, "options": {"thread": 1}}, "did you mean 'threads'?"),
        ("Gain", {"x": ONES, "options": {"threads": 0}}, "'threads' must be a whole number, 1 or more"),
        ("Gain", {"x": ONES, "options": {"stream": 1}}, "'stream' is for the device 'cuda'"),
        ("Gain", {"x": ONES, "events": np.array(3)}, "'events' must be a list"),
        ("Gain", {"x": ONES, "events": (1, "gain", 2)}, "events[0] must be (sample, param, value)"),
        ("Gain", {"x": ONES, "events": [(-1, "gain", 2)]}, "the sample of events[0]"),
        ("Gain", {"x": ONES, "events": [(10**400, "gain", 2)]}, "the sample of events[0]"),
        ("Gain", {"x": ONES, "events": [(1, "x", 2)]}, "events[0] names 'x', which is not a param"),
        ("Gain", {"x": ONES, "events": [(1, "gain", "a")]}, "events[0]: 'gain' must hold numbers"),
        ("Gain", {"x": ONES, "events": [(1, "gain", [1, 2])]}, "the value of events[0]"),
        ("Gain", {"x": GRID, "events": [(1, "gain", 2, 4)]}, "instance 4, but the batch has 4"),
        ("Gain", {"x": GRID, "events": [(1, "offset", 2, 0)]}, "the i32 'offset' is the same for all"),
        ("Fenced", {}, "pass 'samples'"),
        *(("Fenced", {"samples": n}, "'samples' must be") for n in (-1, 1.5, np.nan, "", [], ONES, 10**400)),
        ("Fenced", {"samples": 2**61}, "cannot process 2305843009213693952 samples"),
        ("Halve", {"x": GRID}, "its shape must be (..., samples, 2), not (4, 6)"),
        ("Heat", {"start": ONES}, "its shape must be (..., n0, n1)"),
        ("Heat", {"start": GRID, "steps": -1}, "steps"),
        ("Heat", {"start": GRID, "samples": 1}, "takes no 'samples'"),
        ("Heat", {"start": GRID, "events": [(0, "steps", 1)]}, "takes no 'events'"),
    ],
)
def test_a_fault_names_the_argument(bundle, name, keywords, words):
    with pytest.raises(KairoError, match=re.escape(words)):
        bundle[name](**keywords)


def test_arguments_are_keywords(cpu):
    with pytest.raises(KairoError, match="keywords only: x, gain, offset"):
        cpu["Gain"](ONES)
    with pytest.raises(KairoError, match="keywords only: gain, offset"):
        cpu["Gain"].open(0.5)


def test_a_batch_too_large_to_lay_out(cpu):
    x = np.broadcast_to(np.float32(0), (2**20, 1, 2**30))
    with pytest.raises(KairoError, match="out of memory: 'x', 'gain'"):
        cpu["Gain"](x=x, gain=[1, 2])


def test_a_refused_call_writes_to_no_output(bundle):
    y = np.zeros(4, np.float32)
    with pytest.raises(KairoError, match="late"):
        bundle["Filter"](x=ONES, out={"y": y, "late": np.zeros(5, np.float32)})
    assert not y.any()


def test_events_change_a_param_on_their_sample(bundle):
    events = [(3, "gain", 7, 2), (1, "gain", 3), (2, "offset", 10), (3, "gain", 4, 1), (4, "gain", 9)]
    y = bundle["Gain"](x=ONES, gain=[[1, 2], [0, -1]], events=iter(events))["y"]
    assert y.tolist() == [[[1, 3, 13, 13], [2, 3, 13, 14]], [[0, 3, 13, 17], [-1, 3, 13, 13]]]


def test_on_one_sample_the_scenes_own_event_comes_first_and_the_callers_last_wins(bundle):
    scene = bundle["Fenced"]
    assert scene(samples=6, level=2)["y"].tolist() == [2, 2, 2, 2, 5, 5]
    events = [(4, "level", 9), (0, "level", 3), (4, "level", 7)]
    assert scene(samples=6, events=events)["y"].tolist() == [3, 3, 3, 3, 7, 7]


def test_a_scene_pickles(bundle):
    copy = pickle.loads(pickle.dumps(bundle["Gain"]))
    assert (copy.device, copy(x=[1, 2])["y"].tolist()) == (bundle.device, [2, 4])


def test_counters_describe_the_last_call(sim):
    scene = sim["Gain"]
    scene(x=noise(1024))
    assert scene.counters["launches"] >= 1
    assert 8192 <= scene.counters["dram_bytes"] < 8192 + 512
    scene(x=np.zeros((0, 4)))
    assert scene.counters["dram_bytes"] == 0


def test_short_calls_in_a_row_share_nothing(build):
    s = build("""scene S {
      in x: stream<f32>; in t: tensor<f32>[N]; param gain: f32 = 1
      out y = gain * cumsum(x); out spectrum = fft(t, norm="backward")
    }""")
    for count, given in [(4, {}), (4, {"gain": 3.0}), (4, {}), (6, {}), (4, {})]:
        got = s(x=np.ones(count, np.float32), t=np.arange(count, dtype=np.float32), **given)
        assert got["y"].tolist() == [given.get("gain", 1) * (k + 1) for k in range(count)]
        np.testing.assert_allclose(got["spectrum"], np.fft.fft(range(count)), atol=1e-5)


def test_a_large_call_keeps_none_of_its_memory(build):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    s, x = (
        build('scene S { in x: tensor<f32>[N]; out y = reduce(abs(fft(x)), "max") }'),
        np.ones(1 << 23, "f"),
    )
    before = resident()
    assert s(x=x)["y"] == pytest.approx(2**11.5)
    assert resident() - before < 32 << 20
