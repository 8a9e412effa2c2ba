"""How fast the simulator runs a five-point stencil on one core, with the checks that are always on."""

import struct
import time
from collections.abc import Iterator

import numpy as np

from harness import Result
from kairo_tool.runtime.sim import SimDriver

SIZE = 1024
TILE = (32, 8, 1)
REPEATS = 5

STENCIL = """
.version 7.0
.target sm_80
.address_size 64

.visible .entry stencil(.param .u64 source, .param .u64 result, .param .u32 size)
{
    .reg .pred %border;
    .reg .b32 %n, %x, %y, %block, %width, %thread, %inner, %index;
    .reg .b64 %from, %to, %offset, %pitch, %above, %below;
    .reg .f32 %centre, %side, %sum;

    ld.param.u64 %from, [source];
    ld.param.u64 %to, [result];
    ld.param.u32 %n, [size];
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.s32 %x, %block, %width, %thread;
    mov.u32 %block, %ctaid.y;
    mov.u32 %width, %ntid.y;
    mov.u32 %thread, %tid.y;
    mad.lo.s32 %y, %block, %width, %thread;
    sub.s32 %inner, %n, 1;
    min.s32 %index, %x, %y;
    setp.eq.s32 %border, %index, 0;
    max.s32 %index, %x, %y;
    setp.ge.or.s32 %border, %index, %inner, %border;
    @%border bra DONE;

    mad.lo.s32 %index, %y, %n, %x;
    mul.wide.s32 %offset, %index, 4;
    mul.wide.s32 %pitch, %n, 4;
    add.s64 %from, %from, %offset;
    add.s64 %to, %to, %offset;
    sub.s64 %above, %from, %pitch;
    add.s64 %below, %from, %pitch;
    ld.global.nc.f32 %sum, [%above];
    ld.global.nc.f32 %side, [%below];
    add.f32 %sum, %sum, %side;
    ld.global.nc.f32 %side, [%from+-4];
    add.f32 %sum, %sum, %side;
    ld.global.nc.f32 %side, [%from+4];
    add.f32 %sum, %sum, %side;
    ld.global.nc.f32 %centre, [%from];
    fma.rn.f32 %sum, %centre, -4.0, %sum;
    st.global.f32 [%to], %sum;
DONE:
    ret;
}
"""


def results() -> Iterator[Result]:
    """Thread-instructions a second, in the best of a few launches whose result is checked."""
    driver = SimDriver()
    module = driver.load(STENCIL, "stencil.ptx")
    field = np.random.default_rng(0).random((SIZE, SIZE), np.float32)
    source, result = driver.allocate(field.nbytes), driver.allocate(field.nbytes)
    driver.upload(source.address, field)
    arguments = struct.pack("<QQI", source.address, result.address, SIZE)
    grid = (SIZE // TILE[0], SIZE // TILE[1], 1)

    rates = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        counters = module.launch("stencil", arguments, grid, TILE, 0)
        rates.append(counters["instructions"] / (time.perf_counter() - start))

    computed = np.empty_like(field)
    driver.download(computed, result.address)
    neighbours = field[:-2, 1:-1] + field[2:, 1:-1] + field[1:-1, :-2] + field[1:-1, 2:]
    np.testing.assert_array_equal(computed[1:-1, 1:-1], neighbours - 4 * field[1:-1, 1:-1])
    yield Result("sim: thread-instructions a second, one core", max(rates) / 1e6, "M", 200)
