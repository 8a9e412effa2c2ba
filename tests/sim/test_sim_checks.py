"""Faults, the sanitizer, and counters."""

import contextlib
import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kairo_tool.errors import KairoError
from kairo_tool.runtime.ptx_module import PtxModule
from kairo_tool.runtime.sim import SimDriver
from kairo_tool.sim.machine import code
from sim.ptx_kernels import HEADER, kernel, kernel_text, load, words

TILE = ".shared .b32 tile[64]; mov.u32 %r8, tile; mad.lo.s32 %r9, %t, 4, %r8;"


def swap(distance, barrier):
    """Each thread writes its word of shared memory, and reads that of thread `t ^ distance`."""
    return f"""{TILE} st.shared.b32 [%r9], 0; bar.sync 0; st.shared.b32 [%r9], %t; {barrier}
        xor.b32 %r1, %t, {distance}; mad.lo.s32 %r1, %r1, 4, %r8; ld.shared.b32 %r0, [%r1];
        st.global.b32 [%at0], %r0;"""


def test_a_fault_names_the_kernel_the_thread_and_the_line():
    text = kernel_text("st.global.b32 [%at0], 1;")
    line = 1 + (HEADER + text).partition("st.global")[0].count("\n")
    where = rf"test.ptx:{line}: kernel 'k', thread \(9, 0, 0\) of block \(0, 0, 0\)"
    with pytest.raises(KairoError, match=rf"{where}: out-of-bounds write of 4 bytes at offset 36 .*39 bytes"):
        load(text, sanitize=False)["k"](np.zeros(39, np.uint8), block=10)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ld.global.b32 %r0, [%at0+-4];", "out-of-bounds read of 4 bytes at offset -4"),
        ("st.b32 [0], 1;", "0x0, in no allocation"),
        ("mov.b64 %d0, -8; ld.b64 %d0, [%d0];", "in no allocation"),
        ("ld.global.b32 %r0, [%base0+2];", "misaligned"),
        (TILE + "st.shared.b32 [%r9+132], 1;", "offset 256 of the shared variable 'tile'"),
        ("st.shared.b32 [dynamic], 1;", r"dynamic shared memory \(0 bytes\)"),
        (".local .b32 stack[3]; st.local.b32 [stack+12], 1;", "offset 12 of local memory"),
        ("ld.param.b64 %d0, [array0+8];", "offset 8 of the parameters"),
        ("st.b32 [fixed], 1;", "read-only"),
        (TILE + "cvta.shared.u64 %d0, tile; ld.global.b32 %r0, [%d0];", "another state space"),
        ("setp.lt.u32 %p0, %t, 9; @%p0 bar.sync 0; @!%p0 bar.sync 1;", "deadlock"),
        ("bar.warp.sync 1;", "not in the member mask"),
        ("trap;", "trapped"),
    ],
)
def test_checks_that_are_always_on(body, message):
    with pytest.raises(KairoError, match=message):
        words(body, sanitize=False, before=".const .b32 fixed; .extern .shared .b32 dynamic[];")


@pytest.mark.parametrize(
    ("body", "grid", "message"),
    [
        (swap(1, ""), 1, r"race: read .* thread \((1|33), 0, 0\) wrote"),
        (swap(32, ""), 1, "race"),
        (swap(32, "bar.warp.sync -1;"), 1, "race"),
        (swap(1, "bar.sync 0;") + "st.shared.b32 [%r9], 0;", 1, "race: write .* read"),
        ("st.global.b32 [%base0], %t;", 1, "race"),
        ("st.global.b32 [%at0], %t;", 2, "race.*another block"),
        ("st.global.b32 [%at0], 0; ld.global.b8 %h0, [%base0+3];", 1, "race"),
        ("red.global.add.u32 [%base0], 1; ld.global.b32 %r0, [%base0];", 1, "race"),
        (TILE + "st.shared.b16 [%r9], 1; ld.shared.b32 %r0, [%r9];", 1, "uninitialised"),
        (".local .b32 spill; ld.local.b32 %r0, [spill];", 1, "uninitialised"),
        ("setp.lt.u32 %p0, %t, 9; @%p0 bar.sync 0;", 1, "divergent barrier"),
        ("setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 0; @!%p0 bar.sync 0;", 1, "divergent barrier"),
    ],
)
def test_checks_of_the_sanitizer(body, grid, message):
    words(body, block=64, grid=grid, sanitize=False)
    with pytest.raises(KairoError, match=message):
        words(body, block=64, grid=grid)


def test_ordered_and_separate_accesses_are_no_race():
    assert words(swap(32, "bar.sync 0;"), block=64) == [t ^ 32 for t in range(64)]
    assert words(swap(1, "bar.warp.sync -1;"), block=64) == [t ^ 1 for t in range(64)]
    assert words("mad.wide.u32 %d0, %t, 1, %base0; st.global.b8 [%d0], 1;", block=4)[0] == 0x01010101


def test_fresh_memory_is_poisoned():
    result = np.zeros(32, np.float32)
    kernel(TILE + "ld.shared.f32 %r0, [%r9]; st.global.f32 [%at0], %r0;", sanitize=False)(result, block=32)
    assert np.isnan(result).all()


@pytest.mark.parametrize(
    ("bounds", "launch", "message"),
    [
        ("", {"block": (32, 33)}, "1024"),
        ("", {"block": (1, 1, 65)}, "z size"),
        ("", {"grid": (1, 65536)}, "65535"),
        ("", {"shared": 1 << 20}, "shared memory"),
        (".maxntid 16, 2", {"block": 33}, "maxntid"),
        (".reqntid 16, 2", {"block": 32}, "reqntid"),
    ],
)
def test_launch_limits(bounds, launch, message):
    with pytest.raises(KairoError, match=message):
        kernel("", arrays=0, bounds=bounds)(**launch)


@pytest.mark.parametrize(("stride", "conflicts"), [(0, 0), (4, 0), (8, 1), (128, 31), (132, 0)])
def test_counters(stride, conflicts):
    counted = kernel(
        f""".shared .b32 tile[2048]; mov.u32 %r8, tile; mad.lo.s32 %r9, %t, {stride}, %r8;
        ld.global.f32 %r0, [%at0]; fma.rn.f32 %r0, %r0, %r0, %r0; st.volatile.shared.b32 [%r9], %r0;"""
    )
    counted(np.zeros(32, np.float32), block=32, grid=3)
    assert counted.counters == {
        "launches": 1,
        "threads": 96,
        "instructions": 96 * 9,
        "flops": 96 * 2,
        "dram_bytes": 128,
        "local_bytes": 0,
        "issued_f32": 3,
        "issued_integer": 3 * 6,
        "issued_memory": 3 * 2,
        **dict.fromkeys(("issued_f64", "issued_tensor", "issued_special", "divergent"), 0),
        "shared_accesses": 3,
        "sectors": 3 * 4,
        "bank_conflicts": 3 * conflicts,
    }


def test_ctrl_c_stops_an_endless_loop():
    module = load(kernel_text("setp.ne.u64 %p0, %base0, 0; LOOP: @%p0 bra LOOP;"))
    module["k"](0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            module["k"](1)
    finally:
        signal.signal(signal.SIGINT, previous)
    module["k"](0)
    assert module["k"].counters["instructions"] == 6


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tex.a1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%t}];", "unsupported instruction 'tex.a1d"),
        ("add.fast.f32 %r0, %r0, %r0;", "unknown modifier '.fast'"),
        ("cvt.f32.s32 %r0, %r0;", "unsupported instruction 'cvt.f32.s32'"),
        ("add.s32 %r0, %r0;", "takes 3 operand"),
        ("add.s32 %r0, %r0, %r99;", "'%r99' is not declared"),
        ("add.s64 %d0, %d0, %r0;", "cannot be used as .s64"),
        ("bra NOWHERE;", "no label 'NOWHERE'"),
        ("add.s32 %r0 %r0;", "expected ';'"),
        ("{" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_ptx_is_an_error_with_its_line(body, message):
    with pytest.raises(KairoError, match=rf"test.ptx:9: .*{message}"):
        words(body)


WORDS = (HEADER + kernel_text(swap(1, "bar.sync 0;"), before=".global .u64 g[2] = {1, generic(g)};")).split()


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.integers(6, len(WORDS) - 1), st.sampled_from([*WORDS, "", "-1", "99999999999999", "/*", '"', "é"]))
def test_damaged_ptx_runs_or_is_refused(position, word):
    with contextlib.suppress(KairoError):
        load(" ".join([*WORDS[6:position], word, *WORDS[position + 1 :]]))["k"](np.zeros(64, "i4"), block=64)


def test_a_non_coherent_load_is_refused_only_for_bytes_that_this_launch_wrote():
    body = "st.global.b16 [%base0+{}], 7; ld.global.nc.b32 %r0, [%base0+28];"
    for offset in (26, 32):
        assert words(body.format(offset), block=1, size=9, sanitize=False)[7] == 0
    with pytest.raises(KairoError, match="non-coherent read of 4 bytes at offset 28"):
        words(body.format(30), block=1, size=9, sanitize=False)
    counter = kernel(
        "ld.global.nc.b32 %r0, [count]; add.s32 %r0, %r0, 1; st.b32 [count], %r0; st.b32 [%at0], %r0;",
        before=".global .b32 count;",
    )
    for expected in (1, 2):
        counter(result := np.zeros(1, np.int32))
        assert result[0] == expected


@pytest.mark.parametrize(("version", "target", "most"), [(8.0, 80, 4352), (8.1, 60, 4352), (8.1, 70, 32764)])
def test_the_room_for_parameters_is_what_ptxas_gives(version, target, most):
    def launch(size):
        text = (
            f".version {version} .target sm_{target} .address_size 64 .entry k(.param .b8 p[{size}]) {{ret;}}"
        )
        PtxModule(SimDriver(), text, "test.ptx")["k"](bytes(size))

    launch(most)
    with pytest.raises(KairoError, match=f"parameters take {most + 1} bytes"):
        launch(most + 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_a_launch_can_launch(monkeypatch):
    # Each launch reads what another thread wrote in the last, which is no race.
    launch = kernel(
        "ld.b32 %r0, [last]; bar.sync 0; setp.eq.u32 %p0, %t, 1; @%p0 st.b32 [last], 1; st.b32 [%at0], %t;",
        before=".global .b32 last;",
    )
    run, inside, forked, parent = code.run, threading.Event(), threading.Event(), os.getpid()

    def run_and_linger(machine):
        run(machine)
        if os.getpid() == parent:
            inside.set()
            forked.wait()

    def check():
        launch(result := np.zeros(2, np.int32), block=2)
        assert result.tolist() == [0, 1]

    monkeypatch.setattr(code, "run", run_and_linger)
    (worker := threading.Thread(target=check)).start()
    inside.wait()
    (child := multiprocessing.get_context("fork").Process(target=check)).start()
    forked.set()
    worker.join()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
