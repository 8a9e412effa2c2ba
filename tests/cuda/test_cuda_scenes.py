"""Scenes on `cuda`, with NumPy arrays."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kairo_tool import runtime
from kairo_tool.runtime import KairoError
from kairo_tool.runtime.cuda import describe
from support import assert_close, noise, tone


def test_auto_chooses_the_gpu(gpu, folder):
    bundle = runtime.load(folder)
    y = bundle["Gain"](x=[1, 2, 3], gain=[[1], [10]])["y"]
    assert bundle.device == "cuda"
    assert type(y) is np.ndarray
    assert y.tolist() == [[[1, 2, 3]], [[10, 20, 30]]]
    assert len(gpu.launches) == 1
    assert describe() == "Stand-in, sm_86, 0.2 GiB; driver for CUDA 13.0"


def test_several_outputs_and_empty_arrays(cuda, sim):
    u = noise(2, 9, 13)
    for name, expected in sim["Heat"](u=u).items():
        assert_array_equal(cuda["Heat"](u=u)[name], expected)
    assert cuda["Gain"](x=[])["y"].shape == (0,)
    assert cuda["Gain"](x=np.empty((0, 5)))["y"].shape == (0, 5)


def test_events(cuda):
    y = cuda["Gain"](x=np.ones(5), events=[(2, "gain", 3), (4, "gain", -1)])["y"]
    assert y.tolist() == [2, 2, 3, 3, -1]


def test_a_stream_keeps_its_state_through_pickling(cuda):
    x = noise(300)
    stream = cuda["Tremolo"].open(freq=1000)
    first = stream.process(x=x[:77])["y"]
    copy = pickle.loads(pickle.dumps(stream))
    for each in (stream, copy):
        assert_close(np.concatenate([first, each.process(x=x[77:])["y"]]), x * tone(1000, 300))


def test_repeated_calls_reuse_their_memory(cuda, gpu):
    scene, x = cuda["Tremolo"], noise(1000)
    scene(x=x)
    gpu.calls.clear()
    for _ in range(3):
        assert_close(scene(x=x)["y"], x * tone(440, 1000))
    assert gpu.calls["cuMemAlloc_v2"] == gpu.calls["cuMemFree_v2"] == 0


def test_a_block_uploads_only_what_has_changed(cuda, gpu):
    x, table = noise(10), noise(500)
    lookup, gain = cuda["Lookup"].open(table=table), cuda["Gain"].open()
    lookup.process(x=x)
    gain.process(x=x, gain=3)
    gpu.uploaded = 0
    assert_array_equal(lookup.process(x=x)["doubled"], 2 * table)
    assert_array_equal(gain.process(x=x, gain=3)["y"], 3 * x)
    assert gpu.uploaded == 2 * x.nbytes

    lookup.process(x=x, table=-table)
    assert_array_equal(lookup.process(x=x)["doubled"], -2 * table)
    assert_array_equal(gain.process(x=x, gain=4)["y"], 4 * x)


@pytest.fixture
def leave_free(gpu, monkeypatch):
    def limit(size):
        gc.collect()
        with (driver := runtime.cuda.driver()):
            driver.pool.release()
        monkeypatch.setattr(gpu, "total_memory", gpu.total_memory - gpu.free_memory + size)

    return limit


def test_out_of_memory_leaves_the_stream_usable(cuda, leave_free):
    stream, x = cuda["Lookup"].open(table=[1, 2]), noise(4)
    stream.process(x=x)
    leave_free(6_000_000)
    # The new table fits and is uploaded; its double does not fit.
    with pytest.raises(KairoError, match=r"out of memory on the GPU: 4,000,000 bytes .* smaller batch"):
        stream.process(x=x, table=np.ones(1_000_000))
    assert stream.process(x=x)["doubled"].tolist() == [2, 4]


def test_memory_that_only_garbage_holds_is_found(leave_free):
    driver = runtime.cuda.driver()
    leave_free(30_000_000)
    cycle = [driver.allocate(25_000_000)]
    cycle.append(cycle)
    address = cycle[0].address
    del cycle
    assert driver.allocate(25_000_000).address == address


def test_an_absurd_size_is_out_of_memory(gpu):
    for size in (1 << 50, 1 << 70):
        with pytest.raises(KairoError, match="out of memory on the GPU"):
            runtime.cuda.driver().allocate(size)


def test_threads_share_a_scene(cuda):
    scene, x = cuda["Gain"], noise(100)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda gain: scene(x=x, gain=gain)["y"], range(32)))
    assert_array_equal(results, np.arange(32, dtype=np.float32)[:, None] * x)


@pytest.mark.parametrize("built", ["folder", "libraries"])
def test_a_dropped_scene_is_unloaded(gpu, request, built):
    folder = request.getfixturevalue(built)

    def loaded_modules():
        gc.collect()
        runtime.cuda.driver().synchronize()
        return len(gpu.modules)

    before = loaded_modules()
    scene = runtime.load(folder, device="cuda")["Gain"]
    assert loaded_modules() == before + 1
    del scene
    assert loaded_modules() == before
