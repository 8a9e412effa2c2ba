"""What a call costs the host: replayed plans, graphs, and the order of work on several streams."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda.producers import Mirror
from kairo_tool import runtime
from kairo_tool.runtime import KairoError
from kairo_tool.runtime.device_array import DeviceArray
from support import noise

FIRST, SECOND = 0x51, 0x52


@pytest.fixture
def ptx(gpu, folder):
    return runtime.load(folder, device="cuda")


def python_calls(work):
    """Of Kairo's runtime, and not of the stand-in."""
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_filename))
    try:
        work()
    finally:
        sys.setprofile(None)
    return sum("kairo_tool/runtime" in name and "ptx_declarations" not in name for name in calls)


def test_a_flow_is_one_graph_that_replays_unchanged(ptx, sim, gpu):
    scene, start = ptx["Spread"], DeviceArray.from_host(noise(6, 7))
    y = DeviceArray.from_host(noise(6, 7))
    for _ in range(2):
        scene(start=start, out={"y": y})
    gpu.calls.clear()
    scene(start=start, out={"y": y})
    work = {name: count for name, count in gpu.calls.items() if not name.startswith("cuCtx")}
    assert work == {"cuGraphLaunch": 1, "cuStreamSynchronize": 1}
    assert_array_equal(y.to_host(), sim["Spread"](start=noise(6, 7))["y"])


def test_a_graph_follows_other_arrays_sizes_and_params(ptx, sim, gpu):
    for seed, shape in enumerate([(6, 7), (6, 7), (40, 300), (6, 7), (2, 5, 5), (2, 5, 5)]):
        start = noise(*shape, seed=seed)
        assert_array_equal(ptx["Spread"](start=start, steps=4)["y"], sim["Spread"](start=start, steps=4)["y"])
    assert gpu.calls["cuGraphInstantiate_v2"] == 1 and gpu.calls["cuGraphLaunch"] == 5


def test_a_long_flow_takes_under_two_python_calls_a_launch(ptx, sim):
    scene, start = ptx["Spread"], noise(2, 3)
    for _ in range(2):
        y = scene(start=start, steps=2100)["y"]
    assert_array_equal(y, sim["Spread"](start=start, steps=2100)["y"])
    assert python_calls(lambda: scene(start=start, steps=2100, options={"stream": FIRST})) < 2 * 2100


def test_a_block_of_a_stream_is_one_graph(ptx, sim, gpu):
    x, stream, expected = noise(8, 64), ptx["Echo"].open(), sim["Echo"].open()
    for block in x:
        gpu.calls.clear()
        assert_array_equal(stream.process(x=block)["y"], expected.process(x=block)["y"])
    assert (gpu.calls["cuGraphLaunch"], gpu.calls["cuLaunchKernel"], gpu.calls["cuMemAlloc_v2"]) == (1, 0, 0)


def test_a_spare_instance_has_forgotten_its_call(cuda, sim):
    x = noise(50)
    for given in {"gain": 3, "events": [(40, "gain", 1)]}, {}, {}:
        assert_array_equal(cuda["Echo"](x=x, **given)["y"], sim["Echo"](x=x, **given)["y"])


def test_blocks_on_different_streams_keep_their_order(cuda, sim, gpu):
    x, stream = Mirror(gpu, noise(4, 20)), cuda["Echo"].open()
    blocks = [
        stream.process(x=x.array(block), options={"stream": handle})["y"]
        for block, handle in zip(x.host, (FIRST, SECOND, 0, FIRST), strict=True)
    ]
    assert gpu.queued[FIRST]
    got = [block.to_host() for block in reversed(blocks)][::-1]
    assert_array_equal(np.concatenate(got), sim["Echo"](x=x.host.ravel())["y"])


def test_the_stand_in_shows_a_missing_dependency(ptx, gpu):
    x, y = Mirror(gpu, np.ones(3, np.float32)), Mirror(gpu, np.zeros(3, np.float32))
    ptx["Gain"](x=x.array(), out={"y": y.array()}, options={"stream": FIRST})
    gpu.queued.finish(SECOND, 0)
    assert not y.read().any()
    gpu.queued.finish(FIRST)
    assert y.read().tolist() == [2, 2, 2]


def test_a_fault_of_the_data_is_reported(cuda):
    with pytest.raises(KairoError, match="7"):
        cuda["Pick"](u=np.zeros(3), places=[[1], [7]])
    assert cuda["Pick"](u=np.zeros(3), places=[[1], [1]])["y"].tolist() == [0, 2, 0]
