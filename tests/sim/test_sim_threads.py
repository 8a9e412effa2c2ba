"""Divergence, calls, barriers, and what the lanes of a warp do together."""

import math

import numpy as np
import pytest

from kairo_tool.errors import KairoError
from sim.ptx_kernels import kernel, words

STORE = "st.global.b32 [%at0], %r0;"
LANES = range(32)

FACTORIAL = """
.func (.reg .b32 result) factorial(.reg .b32 n) {
    .reg .pred done; .reg .b32 less;
    mov.b32 result, 1;
    setp.eq.s32 done, n, 0;
    @done ret;
    sub.s32 less, n, 1;
    call (result), factorial, (less);
    mul.lo.s32 result, result, n;
}"""


def test_every_thread_of_a_grid_has_its_own_place():
    body = "mov.b32 %r0, 0;"
    for index, size in [(f"%{a}.{axis}", f"%n{a}.{axis}") for a in ("ctaid", "tid") for axis in "zyx"]:
        body += f"mov.u32 %r1, {index}; mov.u32 %r2, {size}; mad.lo.s32 %r0, %r0, %r2, %r1;"
    body += "mad.wide.u32 %at0, %r0, 4, %base0;" + STORE
    assert words(body, grid=(2, 3, 2), block=(5, 3, 4), size=720) == list(range(720))


def test_lanes_meet_again_after_a_loop_and_a_path_laid_out_last():
    body = f"""
        mov.b32 %r1, 0;
        LOOP: setp.ge.u32 %p0, %r1, %t; @%p0 bra AFTER; add.s32 %r1, %r1, 1; bra LOOP;
        AFTER: setp.lt.u32 %p0, %t, 5; @%p0 bra RARE;
        JOIN: activemask.b32 %r0; add.s32 %r0, %r0, %r1; {STORE} ret;
        RARE: add.s32 %r1, %r1, 100; bra JOIN;"""
    assert words(body) == [-1 + lane + 100 * (lane < 5) for lane in LANES]


def test_indexed_branch():
    body = f"""cases: .branchtargets A, B; brx.idx %t, cases;
        A: mov.b32 %r0, 7; bra END; B: mov.b32 %r0, 9; END: {STORE}"""
    assert words(body, block=2) == [7, 9]
    with pytest.raises(KairoError, match="branch index 2"):
        words(body, block=3)


def test_recursion():
    body = "call (%r0), factorial, (%t);" + STORE
    assert words(body, block=12, before=FACTORIAL) == [math.factorial(n) for n in range(12)]
    with pytest.raises(KairoError, match="stack overflow"):
        words("mov.b32 %r1, -1; call (%r0), factorial, (%r1);", before=FACTORIAL)


def test_indirect_calls_with_a_struct():
    before = "".join(
        f""".func (.param .b32 out) {name}(.param .align 4 .b8 pair[8]) {{
            .reg .b32 a, b;
            ld.param.b32 a, [pair]; ld.param.b32 b, [pair+4]; {opcode}.s32 a, a, b; st.param.b32 [out], a;
        }}"""
        for name, opcode in [("plus", "add"), ("minus", "sub")]
    )
    before += ".global .u64 table[3] = {plus, minus, 12345};"
    body = """
        mov.u64 %d0, table; mad.wide.u32 %d0, %t, 8, %d0; ld.global.u64 %d0, [%d0];
        .param .align 4 .b8 argument[8]; .param .b32 result;
        st.param.b32 [argument], 10; st.param.b32 [argument+4], 3;
        prototype: .callprototype (.param .b32 _) _ (.param .align 4 .b8 _[8]);
        call (result), %d0, (argument), prototype;
        ld.param.b32 %r0, [result];"""
    assert words(body + STORE, block=2, before=before) == [13, 7]
    with pytest.raises(KairoError, match=r"thread \(2, 0, 0\).*indirect call to 0x3039"):
        words(body, block=3, before=before)
    with pytest.raises(KairoError, match="do not match"):
        words("mov.u64 %d0, plus; call %d0, ();", before=before)


@pytest.mark.parametrize(
    ("code", "oracle"),
    [
        ("shfl.sync.down.b32 %r0, %t, 3, 31, -1;", lambda n: n + 3 if n < 29 else n),
        ("shfl.sync.up.b32 %r0, %t, 2, 0x1800, -1;", lambda n: n - 2 if n % 8 >= 2 else n),
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", lambda n: n ^ 5),
        ("shfl.sync.idx.b32 %r0, %t, 1, 0x101F, -1;", lambda n: n // 16 * 16 + 1),
        ("setp.lt.u32 %p0, %t, 3; vote.sync.ballot.b32 %r0, %p0, -1;", lambda n: 7),
        ("setp.lt.u32 %p0, %t, 3; vote.sync.all.pred %p0, %p0, -1; selp.b32 %r0, 1, 2, %p0;", lambda n: 2),
        ("shr.u32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1; shr.u32 %r0, %r0, %t;", lambda n: 3 >> n % 2),
        ("sub.s32 %r1, %t, 9; redux.sync.min.s32 %r0, %r1, -1;", lambda n: -9),
        ("setp.lt.u32 %p0, %t, 5; bar.red.popc.u32 %r0, 0, !%p0;", lambda n: 27),
        ("atom.global.add.u32 %r0, [counter], 2;", lambda n: 40 + 2 * n),
        ("atom.global.inc.u32 %r0, [counter], 44;", lambda n: (40 + n) % 45),
        (
            "setp.lt.u32 %p0, %t, 16; @%p0 bra LOW; shfl.sync.bfly.b32 %r0, 1, 16, 31, -1; bra END;"
            "LOW: shfl.sync.bfly.b32 %r0, 2, 16, 31, -1; END:",
            lambda n: 1 if n < 16 else 2,
        ),
    ],
)
def test_exchanges(code, oracle):
    assert words(code + STORE, before=".global .u32 counter = 40;") == [oracle(lane) for lane in LANES]


def test_a_lock_among_lanes_warps_and_blocks():
    body = """
        SPIN: atom.acquire.gpu.global.cas.b32 %r1, [lock], 0, 1; setp.ne.b32 %p0, %r1, 0; @%p0 bra SPIN;
        ld.global.b32 %r0, [%base0]; add.s32 %r0, %r0, 1; st.global.b32 [%base0], %r0;
        st.release.gpu.global.b32 [lock], 0;"""
    assert words(body, block=40, grid=2, before=".global .b32 lock;")[0] == 80


def test_a_compare_and_swap_loop_is_no_race():
    body = """ld.global.b32 %r0, [%base0];
        AGAIN: mov.b32 %r1, %r0; add.s32 %r2, %r1, 1; atom.global.cas.b32 %r0, [%base0], %r1, %r2;
        setp.ne.b32 %p0, %r0, %r1; @%p0 bra AGAIN;"""
    assert words(body, block=64, grid=2)[0] == 128


def test_a_producer_and_a_consumer_on_a_named_barrier():
    body = f""".shared .b32 box;
        setp.lt.u32 %p0, %t, 32; @%p0 bra CONSUME;
        setp.ge.u32 %p0, %t, 64; @%p0 ret;
        setp.eq.u32 %p0, %t, 40; @%p0 st.shared.b32 [box], 5; bar.arrive 3, 64; ret;
        CONSUME: bar.sync 3, 64; ld.shared.b32 %r0, [box]; {STORE}"""
    assert words(body, block=96) == [5] * 32 + [0] * 64


@pytest.mark.parametrize(("wait", "size"), [("wait_group 0", 16), ("wait_all", 6), ("wait_group 1", 16)])
def test_an_asynchronous_copy_lands_when_it_is_waited_for(wait, size):
    body = f""".shared .align 16 .b32 tile[4];
        cp.async.cg.shared.global [tile], [%base1], 16, {size}; cp.async.commit_group; cp.async.{wait};
        ld.shared.v4.b32 {{%r0, %r1, %r2, %r3}}, [tile]; st.global.v4.b32 [%base0], {{%r0, %r1, %r2, %r3}};"""
    result, source = np.ones(16, np.uint8), np.arange(size, dtype=np.uint8)
    if wait == "wait_group 1":
        with pytest.raises(KairoError, match="uninitialised"):
            kernel(body, 2)(result, source)
    else:
        kernel(body, 2)(result, source)
        assert result.tolist() == [*range(size)] + [0] * (16 - size)


def test_printf(capsys):
    text = ", ".join(map(str, b"%d is %5.2f%%\n\0"))
    before = f""".extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 values);
        .global .b8 text[] = {{{text}}};"""
    body = """.local .align 8 .b8 values[16]; st.local.b32 [values], %t; st.local.f64 [values+8], 1.5;
        cvta.global.u64 %d0, text; cvta.local.u64 %d1, values; call (%r0), vprintf, (%d0, %d1);"""
    words(body, block=34, before=before)
    assert capsys.readouterr().out == "".join(f"{n} is  1.50%\n" for n in range(34))
    with pytest.raises(KairoError, match="printf reads out of bounds"):
        words("mov.b64 %d0, 0; call (%r0), vprintf, (%d0, %d0);", before=before)
