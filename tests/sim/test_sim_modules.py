"""The driver, and calling kernels through `PtxModule`."""

import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kairo_tool.errors import KairoError
from kairo_tool.runtime.sim import SimDriver
from sim.ptx_kernels import HEADER, kernel, kernel_text, load

ECHO = """.entry echo(.param .u64 .ptr .global .align 16 out, .param .u8 small, .param .align 8 .b8 pair[16],
                   .param .f32 real, .param .u32 count, .param .b32 bits) {
    .reg .b64 to, word; .reg .b32 a, b, c, d;
    ld.param.u64 to, [out]; ld.param.u8 a, [small]; ld.param.b32 b, [real]; ld.param.b32 c, [count];
    ld.param.b32 d, [bits]; st.global.v4.b32 [to], {a, b, c, d};
    mov.u64 word, pair; ld.param.b64 word, [word+8]; st.global.b64 [to+16], word;
}"""
DOUBLE = "ld.global.b32 %r0, [%at0]; add.s32 %r0, %r0, %r0; st.global.b32 [%at0], %r0;"


def echo_arguments():
    return [np.zeros(24, np.uint8), True, struct.pack("<qd", 0, 2.5), 3, -4, np.float32(5)]


def test_arguments_are_packed_by_the_signature():
    arguments = echo_arguments()
    load(ECHO)["echo"](*arguments)
    assert struct.unpack("<ififd", arguments[0]) == (1, 3.0, -4, 5.0, 2.5)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, [1, 2], "out.*got list"),
        (0, np.float64(1), "expected an array"),
        (1, 256, "small.*does not fit"),
        (2, b"short", "pair.*expected 16 bytes"),
        (3, np.float64(1), "real.*expected 4 bytes"),
        (3, np.int32(1), "expected a float"),
        (4, 1.5, "count.*expected an integer"),
        (4, np.zeros(1), "not a pointer"),
        (5, 1, "bits.*pass a NumPy scalar"),
    ],
)
def test_a_wrong_argument_is_named(position, value, message):
    arguments = echo_arguments()
    arguments[position] = value
    with pytest.raises(KairoError, match=f"argument {position + 1} of kernel 'echo'.*{message}"):
        load(ECHO)["echo"](*arguments)


def test_wrong_calls():
    module = load(ECHO)
    with pytest.raises(KairoError, match="takes 6 argument"):
        module["echo"]()
    with pytest.raises(KairoError, match="did you mean 'echo'"):
        module["ecko"]
    with pytest.raises(KairoError, match="'grid'"):
        module["echo"](*echo_arguments(), grid=0)


def test_strided_and_byte_swapped_arrays_are_copied_back():
    array = np.arange(8, dtype=">i4")
    kernel(DOUBLE)(array[::2], block=4)
    assert array.tolist() == [0, 1, 4, 3, 8, 5, 12, 7]


def test_constructors_run_once_and_destructors_on_close():
    before = """.global .u32 state[2][2] = {{1}, {2, 3}};
        .entry nvptx$device$init() { red.global.add.u32 [state+12], 10; }
        .entry nvptx$device$fini() { trap; }"""
    text = kernel_text("mov.u64 %d0, state; mad.wide.u32 %d0, %t, 4, %d0;", before=before)
    text = text.removesuffix("}") + "ld.global.b32 %r0, [%d0]; st.global.b32 [%at0], %r0; }"
    for _ in range(2):
        result = np.zeros(4, np.int32)
        with pytest.raises(KairoError, match=r"fini.*trapped"), load(text) as module:
            module["k"](result, block=4)
        assert result.tolist() == [1, 2, 3, 10]
    module.close()
    with pytest.raises(KairoError, match="closed"):
        module["k"](result)


def test_memory_is_uninitialised_until_written_and_invalid_once_freed():
    driver = SimDriver(sanitize=True)
    module, memory = driver.load(HEADER + kernel_text(DOUBLE), "k.ptx"), driver.allocate(12)
    address, result = memory.address, np.zeros(3, np.int32)
    assert address % 256 == 0

    def launch():
        module.launch("k", struct.pack("<Q", address), (1, 1, 1), (3, 1, 1), 0)

    driver.upload(address, np.array([3, 4], np.int32))
    with pytest.raises(KairoError, match=r"uninitialised read .* offset 8"):
        launch()
    driver.clear(address + 8, 4)
    launch()
    launch()
    driver.download(result, address)
    assert result.tolist() == [12, 16, 0]
    with pytest.raises(KairoError, match="not within one allocation"):
        driver.clear(address + 8, 5)
    del memory
    with pytest.raises(KairoError, match="no allocation"):
        launch()
    with pytest.raises(KairoError, match="out of memory"):
        driver.allocate(1 << 50)


def test_calls_from_several_threads():
    double = kernel(DOUBLE)
    arrays = [np.full(100, n, np.int32) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda array: double(array, block=100), arrays))
    assert [set(array.tolist()) for array in arrays] == [{2 * n} for n in range(40)]


def test_ptx_modules_need_no_simulator():
    script = "import sys, kairo_tool.runtime.ptx_module; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"llvmlite", "lark", "kairo_tool.sim"} & set(imported)
