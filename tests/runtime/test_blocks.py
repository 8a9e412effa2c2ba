"""Open streams: state from block to block."""

import copy
import pickle
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from kairo_tool.runtime import KairoError
from kairo_tool.runtime.stream import Stream
from support import assert_close, noise

ONES = np.ones(4, np.float32)


def filtered(x):
    return lfilter([1], [1, -0.9], x)


def test_a_param_keeps_its_last_value(bundle):
    stream = bundle["Gain"].open(gain=3, offset=1)
    given = [{}, {}, {"gain": 5.0}, {}, {"gain": 6}, {"offset": 0}, {}, {"events": [(7, "gain", 1)]}, {}]
    assert [stream.process(x=ONES[:1], **more)["y"][0] for more in given] == [4, 4, 6, 6, 7, 6, 6, 1, 1]


def test_a_future_event_waits_and_a_past_one_is_refused(bundle):
    stream = bundle["Gain"].open()
    stream.process(x=ONES, events=[(9, "gain", 3), (12, "gain", 4)])
    blocks = [stream.process(x=ONES)["y"].tolist() for _ in range(4)]
    assert blocks == [[2, 2, 2, 2], [2, 3, 3, 3], [4, 4, 4, 4], [4, 4, 4, 4]]
    with pytest.raises(KairoError, match=r"events\[0\] is at sample 19, .* is at 20"):
        stream.process(x=ONES, events=[(19, "gain", 0)])
    assert stream.process(x=ONES, events=[(21, "gain", 0)])["y"].tolist() == [4, 0, 0, 0]


def test_a_generator_fires_its_own_event_once(bundle):
    stream = bundle["Fenced"].open()
    given = [{"samples": 2}, {"samples": 2}, {"samples": 0}, {"samples": 2}, {"samples": 1, "level": 8}]
    assert [stream.process(**keywords)["y"].tolist() for keywords in given] == [
        [1, 1],
        [1, 1],
        [],
        [5, 5],
        [8],
    ]


@pytest.mark.parametrize(
    "fault",
    [
        {"x": np.ones((3, 4), np.float32)},
        {"gain": [1, 2, 3]},
        {"gian": 1.0},
        {"gain": 1e39},
        {"gain": 10**400},
        {"options": {"channels": "last"}},
        {"samples": 3},
        {"gain": 9.0, "out": {"y": np.ones((2, 5), np.float32)}},
        {"gain": 9.0, "out": {"z": np.ones((2, 4), np.float32)}},
        {"gain": 9.0, "out": {"y": np.broadcast_to(ONES, (2, 4))}},
        {"gain": 9.0, "out": []},
        {"events": [(9, "gain", 0), (0, "gain", 0)]},
        {"events": [(9, "gain", 0)], "out": {"late": ONES}},
    ],
)
def test_a_refused_block_changes_nothing(bundle, fault):
    x = noise(2, 12)
    first, second, third = (block.copy() for block in np.split(x, 3, axis=1))
    stream = bundle["Filter"].open()
    blocks = [stream.process(x=first)["y"], stream.process(x=second)["y"]]
    with pytest.raises(KairoError):
        stream.process(**{"x": third} | fault)
    blocks.append(stream.process(x=third)["y"])
    assert_close(np.hstack(blocks), filtered(x))


def test_steady_blocks_mix_with_odd_ones(bundle):
    x = noise(2, 64 * 12)
    forms = [np.copy, np.copy, np.asarray, np.ascontiguousarray, np.ndarray.tolist, np.asfortranarray]
    stream, blocks, start = bundle["Filter"].open(), [], 0
    for index, length in enumerate([64, 64, 64, 0, 1, 64, 127, 64, 64, 256]):
        blocks.append(stream.process(x=forms[index % len(forms)](x[:, start : start + length])))
        start += length
    assert_close(np.hstack([block["y"] for block in blocks]), filtered(x))
    assert_array_equal(np.hstack([block["late"] for block in blocks])[:, 3:], x[:, :-3])


def test_steady_blocks_take_out_and_plain_numbers_the_short_way(cpu, monkeypatch):
    stream, y = cpu["Gain"].open(), np.zeros(4, np.float32)
    stream.process(x=ONES)
    monkeypatch.delattr(Stream, "_run")
    for gain in (3, 0.5, np.float64(4)):
        assert stream.process(x=ONES, gain=gain, out={"y": y})["y"] is y
        assert y.tolist() == [gain] * 4


def test_so_do_whole_calls_whatever_their_shapes(cpu, monkeypatch):
    monkeypatch.delattr(Stream, "_run")
    for shape in [(5,), (2, 7), (2, 7), (7,), (1, 7), (2, 3, 4), (0, 3), (0,)]:
        x = noise(*shape)
        assert_array_equal(cpu["Gain"](x=x, gain=3, options={"threads": 1})["y"], 3 * x)
        assert_array_equal(cpu["Gain"](x=x)["y"], cpu["Gain"](x=x, gain=2.0)["y"])


def test_blocks_may_be_processed_in_place(bundle):
    x = noise(256)
    buffer, stream = x.copy(), bundle["Filter"].open()
    blocks = [stream.process(x=block, out={"late": block})["y"] for block in np.split(buffer, 4)]
    assert_array_equal(buffer, np.r_[0, 0, 0, x[:-3]])
    assert_close(np.hstack(blocks), filtered(x))


def test_a_tensor_input_is_given_once_and_copied(bundle):
    table = np.array([1, 2], np.float32)
    stream = bundle["Table"].open(table=table)
    table[:] = 3, 4
    assert stream.process(x=ONES)["doubled"].tolist() == [2, 4]
    stream.process(x=ONES, table=table, out={"doubled": table})
    assert stream.process(x=ONES)["doubled"].tolist() == [6, 8]
    assert list(stream.flush()) == ["y"]
    with pytest.raises(KairoError, match=r"open\(\) does not take 'x'"):
        bundle["Table"].open(x=ONES)


def test_input_streams_advance_in_step(bundle):
    stream = bundle["Pair"].open()
    for slow in ([1, 2], [3], [4]):
        assert stream.process(fast=ONES, slow=np.float32(slow))["b"].tolist() == [3 * n for n in slow]
    with pytest.raises(KairoError, match="'slow'"):
        stream.process(fast=ONES, slow=ONES)
    assert stream.process(fast=ONES, slow=ONES[:2])["b"].tolist() == [3, 3]


def test_flush_gives_what_latency_held_back(bundle):
    scene, x = bundle["Halve"], noise(3, 901, 2)
    stream = scene.open()
    early = np.hstack([stream.process(x=block.copy())["y"] for block in np.array_split(x, 3, axis=1)])
    rest = stream.flush()["y"]
    assert 0 < 2 * (rest.shape[1] - 1) <= stream.latency
    assert_close(np.hstack([early, rest]), scene(x=x)["y"])


def test_a_flushed_stream_goes_on_only_after_reset(bundle):
    stream = bundle["Filter"].open(gain=2)
    stream.process(x=ONES, gain=5, events=[(5, "gain", 0)])
    assert (stream.latency, stream.flush()["y"].shape) == (0, (0,))
    for call in (stream.flush, lambda: stream.process(x=ONES)):
        with pytest.raises(KairoError, match="has been flushed"):
            call()
    stream.reset()
    x = noise(2, 9)
    assert_close(stream.process(x=x)["y"], filtered(2 * x))


def test_flush_before_any_block(bundle):
    assert bundle["Halve"].open().flush()["y"].shape == (0, 2)
    assert bundle["Fenced"].open(level=[1, 2]).flush()["y"].shape == (2, 0)


@pytest.mark.parametrize("duplicate", [lambda stream: pickle.loads(pickle.dumps(stream)), copy.copy])
def test_a_stream_pickles_with_its_state_params_and_events(bundle, duplicate):
    scene, x = bundle["Filter"], noise(2, 40)
    keywords = {"gain": [1, 3], "events": [(5, "gain", 2, 0), (25, "gain", -1)]}
    expected = scene(x=x, **keywords)
    stream = duplicate(scene.open())
    stream.process(x=x[:, :20], **keywords)
    for each in (duplicate(stream), stream):
        for name, rest in each.process(x=x[:, 20:]).items():
            assert_close(rest, expected[name][:, 20:])


def test_look_ahead_survives_pickling(bundle):
    scene, x = bundle["Halve"], noise(900, 2)
    stream = scene.open()
    first = stream.process(x=x[:501])["y"]
    stream = pickle.loads(pickle.dumps(stream))
    assert_close(np.vstack([first, stream.process(x=x[501:])["y"], stream.flush()["y"]]), scene(x=x)["y"])


def test_the_short_way_keeps_no_reference(cpu):
    x, y, gain = noise(64), np.zeros(64, np.float32), float("2.5")
    counted = (x, y, gain, x.dtype)
    cpu["Gain"](x=x)
    before = list(map(sys.getrefcount, counted))
    for _ in range(100):
        cpu["Gain"](x=x, gain=gain, out={"y": y})
        cpu["Gain"](x=x[::2], gain=gain)
    assert list(map(sys.getrefcount, counted)) == before
    result = weakref.ref(cpu["Gain"](x=x)["y"])
    assert result() is None
