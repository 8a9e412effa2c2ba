"""The libraries of `--target cuda`, from C."""

import ctypes
import subprocess
from ctypes import c_int64, c_void_p
from pathlib import Path

import pytest

from cuda.producers import Mirror
from support import assert_close, noise


@pytest.fixture(scope="module")
def caller(libraries):
    flags = [f"-I{libraries}/include", f"-L{libraries}/cuda", f"-Wl,-rpath,{libraries}/cuda", "-lkairo_Echo"]
    command = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", Path(__file__).with_name("caller.c"), *flags]
    subprocess.run([*command, "-o", path := libraries.with_name("caller.so")], check=True)
    return path


def test_blocks_in_place_with_saved_state_leave_nothing_behind(gpu, caller, sim):
    x, message = Mirror(gpu, noise(48)), ctypes.create_string_buffer(2048)
    before = len(gpu.allocations), len(gpu.modules)
    arguments = c_void_p(x.address), c_int64(24), c_void_p(0x51), c_void_p(0x52), message
    assert ctypes.CDLL(str(caller)).two_blocks(*arguments) == 0
    assert b"has been flushed" in message.value
    assert_close(x.read(), sim["Echo"](x=x.host)["y"])
    assert (len(gpu.allocations), len(gpu.modules)) == before
    assert gpu.calls["cuModuleLoadData"] <= 1


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        (None, "no NVIDIA driver was found"),
        ("init_status=Status.NO_DEVICE", "cuInit failed: no device"),
        ("capability=(7, 5)", "cuModuleLoadData failed: invalid ptx"),
    ],
)
def test_create_says_what_is_missing(in_new_process, caller, tmp_path, driver, reason):
    (tmp_path / "libcuda.so.1").touch()  # hides a real one
    script = f"""
        message = ctypes.create_string_buffer(2048)
        print(ctypes.CDLL({str(caller)!r}).two_blocks(None, 0, None, None, message), message.value.decode())
    """
    printed = in_new_process(script, driver, LD_LIBRARY_PATH=str(tmp_path))
    assert printed.startswith("-1 ") and reason in printed
