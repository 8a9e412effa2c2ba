"""`load_ptx` on `cuda`."""

import struct
from pathlib import Path

import numpy as np
import pytest

from cuda.producers import Mirror
from kairo_tool import runtime
from kairo_tool.runtime import KairoError

KERNELS = Path(__file__).with_name("kernels.ptx")


@pytest.fixture
def module(gpu):
    with runtime.load_ptx(KERNELS, device="cuda") as loaded:
        yield loaded


def test_structs_vectors_and_halves_are_packed_as_the_kernel_reads_them(module, gpu):
    result = np.zeros(7)
    module["unpack"](200, np.float16(1.5), np.complex64(2 - 3j), struct.pack("Bd", 9, 0.1), -5, result)
    assert result.tolist() == [200, 1.5, 2, -3, 9, 0.1, -5]
    assert gpu.launches[-1][1][:40] == struct.pack("<Bxe4xffB7xdh6x", 200, 1.5, 2, -3, 9, 0.1, -5)


def test_constructors_run_once_and_closing_unloads(gpu):
    module, result = runtime.load_ptx(KERNELS), np.zeros(1, np.int32)
    module["read_constructed"](result)
    module["read_constructed"](result)
    assert result[0] == 7
    assert gpu.launches[0] == ("nvptx$device$init", b"")
    loaded = len(gpu.modules)
    module.close()
    assert len(gpu.modules) == loaded - 1


def test_shared_memory_above_48_kib_is_asked_for_once(module, gpu):
    result = np.zeros(1, np.int32)
    for size, requests in ((48 << 10, 0), (80 << 10, 1), (64 << 10, 1)):
        module["through_shared"](result, size - 4, shared=size)
        assert (result[0], gpu.calls["cuFuncSetAttribute"]) == (size - 4, requests)


@pytest.mark.parametrize(
    "launch", [{"block": 2048}, {"shared": 200_000}, {"grid": 1 << 40}, {"shared": 1 << 40}]
)
def test_a_refused_launch_gives_the_limits_and_does_no_harm(module, launch):
    words = np.zeros(1, np.int32)
    with pytest.raises(KairoError, match=r"cannot launch kernel 'increment'.*1024 threads.*shared=101376"):
        module["increment"](words, **launch)
    module["increment"](words)
    assert words[0] == 1


def test_a_jit_failure_gives_the_log(gpu, tmp_path):
    (tmp_path / "bad.ptx").write_text(KERNELS.read_text().replace("[constructed], 7;", "[constructed], , 7;"))
    with pytest.raises(
        KairoError, match=r"bad\.ptx: .*not compile it: invalid ptx\nptxas application ptx input:10"
    ):
        runtime.load_ptx(tmp_path / "bad.ptx", device="cuda")


def test_ptx_for_a_newer_gpu(gpu, tmp_path):
    (tmp_path / "new.ptx").write_text(KERNELS.read_text().replace("sm_80", "sm_90a"))
    with pytest.raises(KairoError, match="it is for sm_90a, and this GPU is the older sm_86; compile it for"):
        runtime.load_ptx(tmp_path / "new.ptx", device="cuda")


def test_a_dense_device_array_is_passed_in_place(module, gpu):
    words = Mirror(gpu, np.arange(4, dtype=np.int32))
    module["increment"](words.array(), block=3)
    assert words.read().tolist() == [1, 2, 3, 3]
    assert gpu.launches[-1] == ("increment", struct.pack("Q", words.address))
    assert gpu.uploaded == gpu.downloaded == 0


def test_strided_and_read_only_device_arrays_are_passed_as_copies(module, gpu):
    words = Mirror(gpu, np.zeros(6, np.int32))
    module["increment"](words.tensor(words.host[::-2]), block=2)
    module["increment"](words.array(read_only=True), block=6)
    assert words.read().tolist() == [0, 0, 0, 1, 0, 1]


def test_the_simulator_refuses_a_device_array(gpu):
    with pytest.raises(KairoError, match=r"argument 1 of kernel 'increment'.* only the device 'cuda'"):
        runtime.load_ptx(KERNELS, device="sim")["increment"](Mirror(gpu, np.zeros(1, np.int32)).array())


def test_a_texture_is_filtered_into_a_surface_and_both_are_freed(module, gpu):
    texels, canvas = np.float32([[0, 2, 6], [10, 20, 40]]), np.zeros((2, 3), np.float32)
    module["paint"](module.texture(texels, filter="linear"), module.surface(canvas), block=(3, 2))
    assert canvas.tolist() == [[0, 1, 4], [10, 15, 30]]
    module["read_constructed"](np.zeros(1, np.int32))
    assert not gpu.images and not gpu.arrays


def test_a_texture_over_linear_memory(module, gpu):
    pairs, result = np.int16([[1, -2], [3, -4]]), np.ones(3, np.int32)
    module["fetch"](module.texture(pairs, channels=2, memory="linear"), result, block=3)
    assert result.tolist() == [-2, -4, 0] and not gpu.calls["cuArray3DCreate_v2"]
