"""Device arrays, ours and other libraries', and the order of streams."""

import gc
import pickle
import struct
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda.producers import Mirror, device_type
from kairo_tool import runtime
from kairo_tool.runtime import KairoError, dlpack
from kairo_tool.runtime.device_array import DeviceArray
from support import assert_close, noise, tone

DEFAULT, PRODUCER, CALLER = 1, 0x51, 0x52
IN_PLACE = {
    "whole": lambda a: a,
    "one row": lambda a: a[1, 2],
    "unaligned rows": lambda a: a[:, :, 1:18],
    "every other row": lambda a: a[1, ::2],
    "a new axis": lambda a: a[:, None, 3],
}
COPIED = {
    "every other sample": lambda a: a[..., ::2],
    "backwards": lambda a: a[0, 0, ::-1],
    "rows backwards": lambda a: a[0, ::-1],
    "transposed": lambda a: a.T,
    "uneven batch": lambda a: a[:, :3],
}
VIEWS = IN_PLACE | COPIED
PROTOCOLS = {
    "interface": Mirror.array,
    "dlpack": Mirror.tensor,
    "old dlpack": lambda mirror, view: mirror.tensor(view, versioned=False),
}


def copies(gpu):
    return gpu.calls["cuMemcpyDtoDAsync_v2"] + sum(name == "strided_copy" for name, _ in gpu.launches)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("layout", VIEWS)
def test_inputs_of_any_strides_stay_on_the_gpu(cuda, gpu, layout, protocol):
    x = Mirror(gpu, noise(2, 4, 24))
    view = VIEWS[layout](x.host)
    y = cuda["Gain"](x=PROTOCOLS[protocol](x, view))["y"]
    assert (copies(gpu), gpu.downloaded) == (layout in COPIED, 0)
    assert_array_equal(y.to_host(), 2 * view, strict=True)
    assert_array_equal(x.read(), x.host)


@pytest.mark.parametrize("layout", VIEWS)
def test_out_of_any_strides_is_filled_and_its_gaps_are_not(cuda, gpu, layout):
    y = Mirror(gpu, noise(2, 4, 24))
    view = VIEWS[layout](y.host)
    x, out = noise(*view.shape, seed=1), y.array(view)
    assert cuda["Gain"](x=x, out={"y": out})["y"] is out
    view[...] = 2 * x
    assert_array_equal(y.read(), y.host)
    assert (copies(gpu), gpu.downloaded) == (layout in COPIED, 0)


def test_broadcasting(cuda, gpu):
    x, gain = Mirror(gpu, noise(3, 8)), Mirror(gpu, np.float32([[1], [4]]))
    repeated = x.array(np.broadcast_to(x.host[0], (5, 8)))
    assert_array_equal(cuda["Gain"](x=repeated)["y"], np.tile(2 * x.host[0], (5, 1)))
    assert copies(gpu) == 0
    assert_array_equal(cuda["Gain"](x=x.array(), gain=gain.array())["y"], [x.host, 4 * x.host])


def test_vectors_whose_rows_are_not_whole_elements_apart(cuda, gpu):
    x = Mirror(gpu, noise(3, 11))
    view = x.host[:, 1:].reshape(3, 5, 2)
    assert_array_equal(cuda["Stereo"](x=x.array(view))["y"], view[..., ::-1] * [1, -1])


def test_elements_at_odd_addresses(cuda, gpu):
    x = Mirror(gpu, np.frombuffer(b"\0" + struct.pack("<fxfx", 1.5, -4), np.uint8))
    view = np.ndarray(2, np.float32, x.host, offset=1, strides=5)
    assert cuda["Gain"](x=x.array(view))["y"].to_host().tolist() == [3, -8]
    assert cuda["Gain"](x=x.array(view[:1]))["y"].to_host().tolist() == [3]


@pytest.mark.parametrize("dtype", ["f8", "f2", "i2", "u1", ">f4", "?"])
def test_other_types_are_converted(cuda, gpu, dtype):
    x = Mirror(gpu, np.array([1, 9, 0, 9, 1], dtype))
    y = cuda["Gain"](x=x.array(x.host[::2]))["y"]
    assert_array_equal(y.to_host(), np.float32([2, 0, 2]), strict=True)


def test_empty_arrays(cuda, gpu):
    x = Mirror(gpu, noise(2, 4))
    for view in (x.host[:0], x.host[:, :0]):
        y = cuda["Gain"](x=x.array(view))["y"]
        assert y.to_host().shape == view.shape
        assert y.__cuda_array_interface__["data"] == (0, False)


def test_out_may_overlap_an_input(cuda, gpu, sim):
    u = Mirror(gpu, noise(41, 70))
    expected = sim["Heat"](u=u.host[:-1])
    outputs = cuda["Heat"](u=u.array(u.host[:-1]), out={"change": u.array(u.host[1:])})
    assert_array_equal(u.read()[1:], expected["change"])
    assert_array_equal(outputs["twice"].to_host(), expected["twice"])


def test_a_device_input_with_a_numpy_out(cuda, gpu):
    x, y = Mirror(gpu, noise(5)), np.zeros(10, np.float32)
    cuda["Gain"](x=x.array(), out={"y": y[::2]})
    assert_array_equal(y.reshape(5, 2).T, [2 * x.host, np.zeros(5)])


def test_faults_name_the_argument(cuda, gpu):
    x, other = Mirror(gpu, noise(4)), Mirror(gpu, noise(4))
    gpu.other_gpu.add(other.address)
    for array, message in [
        (Mirror(gpu, np.ones(4, complex)).array(), "'x' must be real"),
        (x.array(shape=()), "'x' is a stream<f32>"),
        (x.array(mask=x.array()), "'x' cannot be used as a GPU array: it has a mask"),
        (x.array(strides=(4, 4)), "'x' cannot be used as a GPU array: it has the shape"),
        (SimpleNamespace(__cuda_array_interface__={"version": 3}), "'x' .* lacks 'data'"),
        (x.array(data=(x.host.ctypes.data, False)), "'x' does not point to GPU memory"),
        (other.array(), "'x' is on GPU 1"),
    ]:
        with pytest.raises(KairoError, match=message):
            cuda["Gain"](x=array)
    for array, message in [
        (x.array(read_only=True), "is read-only"),
        (x.tensor(read_only=True), "is read-only"),
        (x.array(x.host[:3]), r"must be float32 of shape \(4,\)"),
        (x.array(typestr="<i4"), "must be float32"),
        (x.array(typestr=">f4"), "must have the GPU's byte order"),
        (x.array(strides=(0,)), "is broadcast"),
    ]:
        with pytest.raises(KairoError, match=rf"out\['y'\] {message}"):
            cuda["Gain"](x=x.host, out={"y": array})
    with pytest.raises(KairoError, match="'stream' must be a CUDA stream or its handle, not 'fast'"):
        cuda["Gain"](x=x.host, options={"stream": "fast"})
    assert_array_equal(x.read(), x.host)


@pytest.mark.parametrize("name", ["cpu", "sim"])
def test_other_devices_refuse_device_arrays_and_streams(gpu, folder, name):
    scene, x = runtime.load(folder, device=name)["Gain"], Mirror(gpu, noise(4))
    for array in (x.array(), x.tensor(), DeviceArray.from_host(x.host)):
        for given, what in [
            ({"x": array}, "'x'"),
            ({"gain": array}, "'gain'"),
            ({"out": {"y": array}}, "'y'."),
        ]:
            with pytest.raises(KairoError, match=f"{what} is in GPU memory, which only the device 'cuda'"):
                scene(**{"x": x.host} | given)
    with pytest.raises(KairoError, match=f"'stream' is for the device 'cuda', not '{name}'"):
        scene(x=x.host, options={"stream": CALLER})


def test_results_feed_other_scenes_and_other_libraries(cuda, gpu):
    x = noise(2, 9)
    y = cuda["Gain"](x=DeviceArray.from_host(x))["y"]
    for given in (
        y,
        SimpleNamespace(__cuda_array_interface__=y.__cuda_array_interface__),
        SimpleNamespace(__dlpack__=y.__dlpack__, __dlpack_device__=y.__dlpack_device__),
    ):
        assert_array_equal(np.asarray(cuda["Gain"](x=given)["y"]), 4 * x)
    assert copies(gpu) == 0
    assert_array_equal(pickle.loads(pickle.dumps(y)).to_host(), 2 * x)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_keeps_the_memory_and_orders_its_consumer(gpu, version):
    array = DeviceArray.from_host(np.ones((2, 3), np.complex64))
    memory = weakref.ref(array.owner)
    capsule = array.__dlpack__(stream=CALLER, max_version=version)
    del array
    address, shape, dtype, strides, writeable = dlpack.read(capsule)
    assert (address, shape, dtype, writeable) == (memory().address, (2, 3), np.complex64, True)
    assert strides in (None, (24, 8))  # older NumPy leaves out those of C order
    assert device_type(capsule, versioned=version).value == 2
    assert gpu.waits[-1] == (CALLER, DEFAULT)
    del capsule
    gc.collect()
    assert memory() is None


def test_pycudas_own_arrays_and_streams(in_new_process):
    printed = in_new_process("""
        from pycuda import driver, gpuarray
        scene = runtime.load(FOLDER, device="cuda")["Gain"]
        with (context := runtime.cuda.driver().context), context.for_pycuda():
            x = gpuarray.to_gpu(np.arange(6, dtype=np.float32).reshape(2, 3))
            y, stream = gpuarray.empty((3, 2), np.float32), driver.Stream()
            scene(x=x.T, out={"y": y}, options={"stream": stream})
            is_queued = bool(gpu.queued[stream.handle])
            stream.synchronize()
            print(y.get().tolist(), is_queued)
            del x, y, stream
    """)
    assert printed == "[[0.0, 6.0], [2.0, 8.0], [4.0, 10.0]] True\n"


def test_the_producers_work_comes_before_any_read(cuda, gpu):
    x = Mirror(gpu, np.zeros(4, np.float32))
    gpu.queued[PRODUCER].append(lambda: gpu.sim.upload(x.address, np.float32([1, 2, 3, 4])))
    y = cuda["Gain"](x=x.array(x.host[::-1], stream=PRODUCER))["y"]
    assert not any(gpu.queued.values())
    assert y.to_host().tolist() == [8, 6, 4, 2]


def test_dlpack_is_preferred_to_an_interface_that_names_no_stream(cuda, gpu):
    x = Mirror(gpu, noise(4))
    tensor = x.tensor(versioned=False)
    tensor.__cuda_array_interface__ = x.interface(read_only=True, version=2)
    assert_array_equal(cuda["Gain"](x=tensor)["y"], 2 * x.host)
    assert tensor.streams == [DEFAULT]
    with pytest.raises(KairoError, match="read-only"):
        cuda["Gain"](x=x.host, out={"y": tensor})


@pytest.mark.parametrize(
    "stream",
    [CALLER, SimpleNamespace(cuda_stream=CALLER), SimpleNamespace(__cuda_stream__=lambda: (0, CALLER))],
)
def test_with_a_stream_the_gpu_waits_and_the_host_does_not(cuda, gpu, stream):
    x = Mirror(gpu, np.zeros(2, np.float32))
    cuda["Gain"](x=[0])
    gpu.calls.clear()
    gpu.downloaded = 0
    gpu.queued[CALLER].append(lambda: gpu.sim.upload(x.address, np.float32([1, 2])))
    y = cuda["Gain"](x=x.array(stream=PRODUCER), options={"stream": stream})["y"]
    assert {(CALLER, PRODUCER), (PRODUCER, CALLER)} <= set(gpu.waits)
    assert gpu.calls["cuStreamSynchronize"] == gpu.calls["cuCtxSynchronize"] == gpu.downloaded == 0
    assert y.to_host().tolist() == [2, 4]


def test_with_a_stream_params_and_events_are_queued_too(cuda, gpu):
    x, options = Mirror(gpu, np.ones(2, np.float32)), {"stream": CALLER}
    cuda["Gain"](x=[0])
    gpu.calls.clear()
    results = [
        cuda["Gain"](x=x.array(), gain=k, events=[(1, "gain", -k)], options=options) for k in (1, 2, 3)
    ]
    waiting = ("cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2", "cuStreamSynchronize", "cuCtxSynchronize")
    assert not any(gpu.calls[name] for name in waiting)
    runtime.cuda.driver().synchronize()
    assert [result["y"].to_host().tolist() for result in results] == [[1, -1], [2, -2], [3, -3]]
    gpu.calls.clear()
    cuda["Gain"](x=x.array(), options=options)
    assert not gpu.calls["cuMemHostAlloc"]


def test_a_stream_of_device_blocks(cuda, gpu):
    x, stream = Mirror(gpu, noise(2, 100)), cuda["Tremolo"].open()
    parts = [stream.process(x=x.array(x.host[:, :33]))["y"].to_host()]
    parts.append(stream.process(x=x.host[:, 33:50])["y"])
    parts += [stream.process(x=x.tensor(x.host[:, 50:]))["y"].to_host(), stream.flush()["y"].to_host()]
    assert_close(np.concatenate(parts, axis=1), x.host * tone(440, 100))


def test_a_stream_keeps_its_own_copy_of_a_device_tensor_and_pickles_it(cuda, gpu):
    table = Mirror(gpu, np.float32([1, 2, 3]))
    stream = cuda["Lookup"].open(table=table.array())
    gpu.sim.clear(table.address, 12)
    for each in (stream, pickle.loads(pickle.dumps(stream))):
        assert each.process(x=[0])["doubled"].to_host().tolist() == [2, 4, 6]
